// Headless Chromium on the Control UI of a gateway of its own.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before } from "node:test";
import { chromium } from "playwright-core";
import { Stage } from "../support/stage.js";

export function launchChromium() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find(existsSync);
  assert.ok(executablePath, "chromium is not on the PATH; scripts/setup installs it");
  // Left alone, the browser looks up its maker's services in the background.
  return chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
}

/** Gives the tests of one file a `visit` function, and one browser between them. */
export function useBrowser() {
  let browser;
  before(async () => (browser = await launchChromium()));
  after(() => browser?.close());

  /** The test fails on a script error, a breach of the page's policy, or a request that leaves its origin. */
  return async function visit(t, { configure, prepare, stage: given, ...options } = {}) {
    const stage = given ?? (await Stage.start(configure));
    const context = await browser.newContext(options);
    const faults = [];
    t.after(async () => {
      await context.close();
      await stage.stop();
      assert.deepEqual(faults, []);
    });
    await prepare?.(stage);

    const page = await context.newPage();
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => {
      const url = new URL(request.url());
      if (url.origin !== stage.url || (url.pathname + url.search).includes(stage.token))
        faults.push(`a request for ${url}`);
    });
    await page.goto(`${stage.url}/#token=${stage.token}`);
    return { stage, page, ui: new Ui(page) };
  };
}

/** The page, by the names that a screen reader gives its parts. */
class Ui {
  constructor(page) {
    this.page = page;
    this.message = page.getByRole("textbox", { name: "Message" });
    this.alert = page.getByRole("alert");
    this.questions = page.getByRole("article", { name: "You" });
    this.answers = page.getByRole("article", { name: "Answer", exact: true });
    this.turn = page.getByRole("article", { name: "Answer in progress" });
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  row(text) {
    return this.page.getByRole("row").filter({ hasText: text });
  }

  open(tab) {
    return this.page.getByRole("tab", { name: tab, exact: true }).click();
  }

  async send(text) {
    await this.message.fill(text);
    await this.button("Send").click();
  }
}

/** Waits until the element's text holds each of `texts`. */
export async function shows(locator, ...texts) {
  try {
    await texts.reduce((narrowed, hasText) => narrowed.filter({ hasText }), locator).waitFor();
  } catch (cause) {
    const found = await locator.page().locator("body").innerText();
    throw new Error(`${locator} does not show ${texts.join(" and ")}. The page reads:\n${found}`, { cause });
  }
}

export const gone = (locator) => locator.waitFor({ state: "detached" });
