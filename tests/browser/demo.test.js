// The simulator's panel under `pinchhit demo`.

import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { CHAIN, end, eventually, PINCHHIT } from "../support/stage.js";
import { shows, useBrowser } from "./visit.js";

const visit = useBrowser();

async function startDemo() {
  const home = await mkdtemp(join(tmpdir(), "pinchhit-test-"));
  const demo = spawn(PINCHHIT, ["demo"], { env: { HOME: home, TMPDIR: home }, stdio: ["ignore", "pipe", "inherit"] });
  const stop = () => end(demo).then(() => rm(home, { recursive: true }));
  let output = "";
  demo.stdout.on("data", (data) => (output += data));
  const [, url, token] = await eventually("the demo's link", () => /(http:\S+)\/#token=(\S+)\s/.exec(output)).catch(
    async (error) => {
      await stop();
      throw error;
    },
  );
  return { url, token, stop };
}

test("the panel breaks and heals a provider", async (t) => {
  const { page, ui } = await visit(t, { stage: await startDemo() });
  const state = page.getByRole("combobox", { name: `State of ${CHAIN[0]}` });
  await Promise.all([page.waitForResponse("**/demo/faults"), state.selectOption("Rate-limited")]);
  await ui.send("Hello");
  await shows(ui.answers, CHAIN[1], "fallback");

  await ui.button("Heal all").click();
  await eventually("the panel to follow", async () => (await state.inputValue()) === "");
  await ui.send("/reset-cooldown");
  await ui.send("Hello again");
  await shows(ui.answers.nth(1).locator("footer"), CHAIN[0]);
});

test("one click replays the hang", async (t) => {
  const { page, ui } = await visit(t, { stage: await startDemo() });
  await page.getByRole("button", { name: /Replay.*hang/i }).click();
  await shows(ui.answers, "fallback", "overloaded");
});

test("one click replays the lock-out", async (t) => {
  const { page, ui } = await visit(t, { stage: await startDemo() });
  await page.getByRole("button", { name: /Replay.*lock-out/i }).click();
  await shows(ui.answers, `Answered by ${CHAIN[0]}`, "rate-limited", "rejected the API key");
  await ui.open("Models");
  await shows(ui.row(CHAIN[0]), "ready");
  await shows(ui.row(CHAIN[2]), "cooling");
});
