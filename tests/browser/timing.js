// Measures how soon each tab can be used with 1,000 sessions, one of them of 5,000 messages. It is no test.
// Usage: PINCHHIT_BIN=target/release/pinchhit node tests/browser/timing.js

import { eventually, says, Stage } from "../support/stage.js";
import { launchChromium } from "./visit.js";

const ROUNDS = 7;

async function fill(stage) {
  await stage.behave(says("Take **the bus**:\n\n1. Walk to the station.\n2. Buy a ticket.\n\n```sh\nride --far\n```"));
  for (let number = 1; number < 1000; number++) await stage.api("POST", "sessions", { title: `Session ${number}` });
  const { id } = await stage.api("POST", "sessions");
  for (let number = 1; number <= 2500; number++) {
    await stage.api("POST", `sessions/${id}/messages`, { text: `Question ${number}` });
    if (number % 25 > 0) continue;
    await eventually("the answers", async () => (await stage.api("GET", `sessions/${id}?limit=1`)).state === "idle");
    // Spares the simulator the history so far.
    if (number < 2500) await stage.api("POST", `sessions/${id}/messages`, { text: "/new" });
  }
  return id;
}

/** Runs in the page: notes when the first frame that holds all of the selectors has been painted. */
function watchFor(selectors) {
  window.usable = new Promise((resolve) => {
    const check = () =>
      selectors.every((selector) => document.querySelector(selector))
        ? setTimeout(() => resolve(performance.now()))
        : requestAnimationFrame(check);
    requestAnimationFrame(check);
  });
}

async function median(measure) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await measure());
  return Math.round(times.sort((a, b) => a - b)[ROUNDS >> 1]);
}

const stage = await Stage.start();
const browser = await launchChromium();
try {
  const id = await fill(stage);
  const tabs = [
    { name: "Chat", place: `chat/${id}`, selectors: [".markdown", ".sessions a", "textarea"] },
    { name: "Models", place: "models", selectors: [".health tbody tr"] },
    { name: "Requests", place: "requests", selectors: [".log tbody tr"] },
  ];
  const rows = {};
  for (const { name, place, selectors } of tabs) {
    let page;
    // Each page has a profile, and so a cache, of its own.
    const first = await median(async () => {
      await page?.close();
      page = await browser.newPage();
      await page.addInitScript((token) => localStorage.setItem("pinchhit.token", token), stage.token);
      await page.addInitScript(watchFor, selectors);
      await page.goto(`${stage.url}/#/${place}`);
      return page.evaluate(() => window.usable);
    });
    const load = await median(() => page.reload().then(() => page.evaluate(() => window.usable)));
    const change = await median(async () => {
      await page.getByRole("tab", { name: name === "Models" ? "Requests" : "Models" }).click();
      await page.getByRole("table").waitFor();
      await page.evaluate(watchFor, selectors);
      return page.evaluate(async (tab) => {
        const began = performance.now();
        document.getElementById(`tab-${tab}`).click();
        return (await window.usable) - began;
      }, name.toLowerCase());
    });
    rows[name] = { "empty cache, ms": first, "page load, ms": load, "from another tab, ms": change };
    await page.close();
  }
  console.table(rows);
} finally {
  await browser.close();
  await stage.stop();
}
