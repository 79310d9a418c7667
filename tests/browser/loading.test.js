// What a page load does not wait for.

import assert from "node:assert/strict";
import { test } from "node:test";
import { shows, useBrowser } from "./visit.js";

const visit = useBrowser();

test("a second load takes every script and style from the cache", async (t) => {
  const { page, ui } = await visit(t);
  const downloads = () =>
    page.evaluate(() =>
      performance
        .getEntriesByType("resource")
        .filter(({ name, transferSize }) => /\.(js|css)$/.test(name) && transferSize > 0)
        .map(({ name }) => name),
    );
  await ui.message.waitFor();
  assert.notDeepEqual(await downloads(), []);
  await page.reload();
  await ui.message.waitFor();
  assert.deepEqual(await downloads(), []);
});

test("a session shows from its first snapshot, while the one after the events connect is on its way", async (t) => {
  const { page, ui } = await visit(t);
  await ui.send("Hello");
  await shows(ui.answers, "Hello from starter");

  let first;
  await page.route(/\/api\/sessions\/[\w-]+\?/, (route) => (first ? first.continue() : void (first = route)));
  await page.reload();
  await shows(ui.answers, "Hello from starter");
});
