// Everyday use of the Chat tab.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { CHAIN, eventually, rateLimited, says } from "../support/stage.js";
import { gone, shows, useBrowser } from "./visit.js";

const visit = useBrowser();

test("an answer is Markdown, with its reasoning folded", async (t) => {
  const { stage, page, ui } = await visit(t, { permissions: ["clipboard-read", "clipboard-write"] });
  const text =
    "## Plan\n\n3. **Pack** &amp; `go`\n\n```rust\nlet a = b < c;\n```\n\n| x |\n|---|\n| y |\n\n[map](https://example.com/?a=1&b=2)";
  await stage.behave(says(text, { reasoning: "Weighing the options" }));
  await ui.send("Plan it");
  await ui.answers.getByRole("heading", { name: "Plan" }).waitFor();
  assert.equal(await ui.answers.locator("ol[start='3'] li").innerText(), "Pack & go");
  assert.equal(await ui.answers.getByRole("cell").innerText(), "y");
  assert.equal(
    await ui.answers.getByRole("link", { name: "map" }).getAttribute("href"),
    "https://example.com/?a=1&b=2",
  );
  await ui.button("Copy code").click();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "let a = b < c;");

  assert.ok(await page.getByText("Weighing the options").isHidden());
  await page.getByText("Reasoning", { exact: true }).click();
  assert.ok(await page.getByText("Weighing the options").isVisible());
});

test("messages written during a turn queue in order, in one session", async (t) => {
  const { stage, page, ui } = await visit(t);
  await stage.behave("silent");
  for (const text of ["one", "two", "three"]) {
    await ui.message.fill(text);
    await page.keyboard.press("Enter");
  }
  await shows(ui.questions.nth(2), "three", "Queued");
  assert.deepEqual(await ui.questions.locator("p").allInnerTexts(), ["one", "two", "three"]);
  assert.equal((await stage.api("GET", "sessions")).total, 1);
});

test("slash commands complete, and reach no model", async (t) => {
  const { stage, page, ui } = await visit(t);
  await ui.message.fill("/mo");
  await page.getByRole("option", { name: "/model" }).waitFor();
  await page.keyboard.press("Tab");
  await page.keyboard.type("clos");
  await page.keyboard.press("Enter");
  assert.equal(await ui.message.inputValue(), `/model ${CHAIN[2]}`);
  await page.keyboard.press("Enter");
  await eventually(
    "the picker to follow",
    async () => (await page.getByRole("combobox", { name: "Model" }).inputValue()) === CHAIN[2],
  );

  await ui.send("Who is there?");
  await shows(ui.answers, "Hello from closer.");
  assert.doesNotMatch(JSON.stringify(await stage.calls()), /\/model/);
});

test("choosing a cooling model gives it a real attempt", async (t) => {
  const { stage, page, ui } = await visit(t);
  await stage.behave(rateLimited(240));
  await ui.send("First");
  await shows(ui.answers, "Hello from reliever.");
  await stage.heal();
  const chosen = page.waitForResponse((response) => response.request().method() === "PATCH");
  await page.getByRole("combobox", { name: "Model" }).selectOption({ label: `${CHAIN[0]} (cooling)` });
  await chosen;
  await ui.send("Second");
  await shows(ui.answers.nth(1), "Hello from starter.");
});

test("a session is renamed, given a system prompt, exported, found and deleted", async (t) => {
  const { stage, page, ui } = await visit(t);
  const list = page.getByRole("navigation", { name: "Sessions" });
  await ui.send("First words");
  await shows(list, "First words");

  await ui.button("Edit session").click();
  await page.getByLabel("Title").fill("x".repeat(201));
  await page.getByLabel("System prompt").fill("Answer in Slovene.");
  await ui.button("Save").click();
  await shows(page.getByRole("dialog"), "at most 200 characters");
  await page.getByLabel("Title").fill("Trip");
  await ui.button("Save").click();
  await gone(page.getByRole("dialog"));
  await shows(list, "Trip");
  await ui.send("Again");
  await ui.answers.nth(1).waitFor();
  assert.match(JSON.stringify((await stage.calls()).at(-1).body), /Answer in Slovene/);

  const [download] = await Promise.all([page.waitForEvent("download"), ui.button("Export as Markdown").click()]);
  assert.equal(download.suggestedFilename(), "Trip.md");
  assert.match(await readFile(await download.path(), "utf8"), /First words.*Hello from starter/s);

  await page.getByRole("searchbox").fill("nothing like it");
  await shows(list, "No title matches");
  await page.getByRole("searchbox").fill("tri");
  await shows(list, "Trip");

  await ui.button("Delete session").click();
  await ui.button("Delete").click();
  await gone(list.getByRole("link"));
  assert.equal((await stage.api("GET", "sessions")).total, 0);
});

test("a draft survives a reload and a look at another tab", async (t) => {
  const { page, ui } = await visit(t);
  await ui.message.fill("Half a thought");
  await ui.open("Models");
  await page.reload();
  await ui.open("Chat");
  assert.equal(await ui.message.inputValue(), "Half a thought");
});

test("a long session opens at its end, and earlier messages load without moving the page", async (t) => {
  async function prepare(stage) {
    const { id } = await stage.api("POST", "sessions");
    for (let number = 1; number <= 40; number++)
      await stage.api("POST", `sessions/${id}/messages`, { text: `Question ${number}.` });
    await eventually("the answers", async () => (await stage.api("GET", `sessions/${id}`)).state === "idle");
  }
  const { page, ui } = await visit(t, { prepare });
  const top = async (text) => (await page.getByRole("log").getByText(text).boundingBox()).y;
  const lastTop = await top("Question 40.");
  assert.ok(lastTop > 0 && lastTop < page.viewportSize().height);

  const oldest = await ui.questions.first().innerText();
  await ui.button("Show earlier").scrollIntoViewIfNeeded();
  const before = await top(oldest);
  await ui.button("Show earlier").click();
  await shows(ui.questions.first(), "Question 1.");
  assert.ok(Math.abs((await top(oldest)) - before) < 2);
  assert.equal(await ui.questions.count(), 40);
});

test("the keyboard alone sends, stops, changes tab and resets", async (t) => {
  const { stage, page, ui } = await visit(t);
  async function tabTo(target, key) {
    for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
      assert.ok(presses < 30, `${key} does not reach ${target}`);
      await page.keyboard.press(key);
    }
  }
  await stage.behave(rateLimited(240), "silent");
  await ui.message.waitFor();
  await page.keyboard.type("Hello");
  await page.keyboard.press("Enter");
  await shows(ui.turn, "reliever");
  await page.keyboard.press("Escape");
  await gone(ui.turn);

  await tabTo(page.getByRole("tab", { name: "Chat" }), "Shift+Tab");
  await page.keyboard.press("ArrowRight");
  await shows(ui.row(CHAIN[0]), "cooling");
  await tabTo(ui.button("Reset", ui.row(CHAIN[0])), "Tab");
  await page.keyboard.press("Enter");
  await shows(ui.row(CHAIN[0]), "ready");
});
