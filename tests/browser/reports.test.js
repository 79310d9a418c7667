// The Models and Requests tabs, and the frame around them.

import assert from "node:assert/strict";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { CHAIN, eventually, fails, rateLimited } from "../support/stage.js";
import { gone, shows, useBrowser } from "./visit.js";

const visit = useBrowser();

test("requests appear as they end, and can be searched, filtered and paged", async (t) => {
  const { stage, page, ui } = await visit(t);
  const rows = page.getByRole("table", { name: "Requests" }).locator("tbody tr");
  const listed = (count) => eventually(`${count} rows`, async () => (await rows.count()) === count);
  await ui.open("Requests");
  await page.getByText("No requests yet").waitFor();

  for (let sent = 0; sent < 52; sent++) await stage.ask();
  await stage.behave(fails(503, "Gremlins in the rack"));
  const id = await stage.ask();
  await shows(rows.first(), "fallback", CHAIN[1]);
  await ui.button("Older").click();
  await listed(3);

  await page.getByRole("searchbox").fill("gremlins");
  await listed(1);
  await rows.first().click();
  await shows(page.getByRole("region", { name: `Request ${id}` }), "Gremlins in the rack", "tokens in");
  await page.keyboard.press("Escape");
  await page.getByRole("combobox", { name: "Outcome" }).selectOption("Failed");
  await page.getByText("No request matches").waitFor();
});

test("Models shows who serves, fallback spend apart, each client, and a cluster that is out of reach", async (t) => {
  const token = "the-token-of-the-reporting-job";
  function configure(config) {
    const cost = { input: 1000, output: 1000 };
    config.models.providers["sim-a"].models = [
      { id: "starter", cost },
      { id: "reliever", cost },
    ];
    config.models.providers["sim-b"].models = [{ id: "closer", cost }];
    config.clients = [{ id: "reporting", token, dailyUsd: 500 }];
    // The simulator's port is open, but speaks no Redis.
    config.cluster = { url: `redis://${new URL(config.models.providers["sim-a"].baseUrl).host}` };
  }
  const { stage, page, ui } = await visit(t, { configure });
  await ui.open("Models");
  await stage.behave(rateLimited(240));
  await stage.ask("main", token);

  const chain = page.getByRole("article", { name: "main" });
  await shows(chain, "on a fallback");
  await shows(chain.getByRole("listitem").filter({ hasText: CHAIN[1] }), "serving");
  await shows(ui.row(CHAIN[1]), "100%");
  await shows(page.getByRole("region", { name: "Spend today" }), /Primaries\$0\.00Fallbacks\$0\.\d*[1-9]/);
  await shows(ui.row("reporting"), "of $500.00");
  await page.getByText("This replica is carrying on alone").waitFor();
});

test("a countdown follows the gateway's clock, not the browser's", async (t) => {
  const { stage, page, ui } = await visit(t);
  await page.clock.setSystemTime(Date.now() + 3_600_000);
  await stage.behave(rateLimited(600));
  await stage.ask();
  await page.reload();
  await ui.open("Models");
  await shows(ui.row(CHAIN[0]), /9 min \d+ s/);
});

test("a broken configuration shows until it is mended, and a skipped model has its remedy", async (t) => {
  const { stage, page, ui } = await visit(t);
  await ui.open("Models");
  await stage.writeConfig("{ agnets: {} }");
  const banner = page.getByRole("status").filter({ hasText: "The configuration file is broken" });
  await shows(banner, "agnets");
  stage.config.agents.defaults.model.fallbacks.push("groq/llama");
  await stage.writeConfig(JSON.stringify(stage.config));
  await gone(banner);
  await shows(page.getByRole("main"), "Left out of the chains", "GROQ_API_KEY");
});

test("a database that cannot be opened shows until it is moved away", async (t) => {
  const database = (stage) => join(stage.folder, "pinchhit.db");
  async function prepare(stage) {
    await stage.killGateway();
    await rm(`${database(stage)}-wal`);
    await writeFile(database(stage), "no database".repeat(100));
    await stage.startGateway();
  }
  const { stage, page } = await visit(t, { prepare });
  const banner = page.getByRole("status").filter({ hasText: "Requests are served" });
  await shows(banner, "pinchhit.db", "damaged");
  await rm(database(stage));
  await gone(banner);
});

test("a drill does not pass for an outage, nor an outage for a fallback", async (t) => {
  const { stage, page, ui } = await visit(t, { viewport: { width: 320, height: 700 } });
  await stage.api("POST", "drills", { agent: "main", fault: "overload" });
  await ui.open("Requests");
  await page.getByText("rehearsal", { exact: true }).waitFor();
  await stage.behave(...CHAIN.map(() => rateLimited(600)));
  await stage.ask();
  await ui.open("Models");
  await shows(page.getByRole("main"), "1 chain with no model ready");
  const spills = (cells) => cells.filter((cell) => cell.scrollWidth > cell.clientWidth).length;
  assert.equal(await page.locator("td.chart").evaluateAll(spills), 0);
});

test("on a phone nothing runs off the side, and the theme is remembered", async (t) => {
  const { stage, page, ui } = await visit(t, { viewport: { width: 340, height: 700 }, isMobile: true, hasTouch: true });
  const overflowing = () =>
    page
      .locator("#app *")
      .evaluateAll((all) =>
        all
          .filter((element) => element.getBoundingClientRect().right > 341)
          .map((element) => element.outerHTML.slice(0, 80)),
      );
  await stage.behave(...CHAIN.map(() => fails(503, `Overloaded: ${"x".repeat(300)}`)));
  await ui.send("y".repeat(300));
  await ui.alert.waitFor();
  assert.deepEqual(await overflowing(), []);
  for (const [tab, text] of [
    ["Models", CHAIN[0]],
    ["Requests", "failed"],
  ]) {
    await ui.open(tab);
    await ui.row(text).waitFor();
    assert.deepEqual(await overflowing(), []);
  }

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await ui.button("Switch theme").click();
  await page.reload();
  await ui.row("failed").waitFor();
  assert.notEqual(await background(), light);
});
