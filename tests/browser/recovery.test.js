// Outages as the user of the chat meets them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { breaksOff, CHAIN, eventually, rateLimited, says } from "../support/stage.js";
import { gone, shows, useBrowser } from "./visit.js";

const visit = useBrowser();
const [STARTER, RELIEVER, CLOSER] = CHAIN;

test("an overload inside the answer ends on a fallback, which is named", async (t) => {
  const { stage, page, ui } = await visit(t);
  await stage.behave("overloaded_in_stream");
  await ui.send("Anyone there?");
  await shows(ui.answers, "Hello from reliever.", RELIEVER, "fallback", "overloaded");
  assert.equal(await ui.alert.count(), 0);

  await ui.answers.getByRole("link", { name: "Timeline" }).click();
  await shows(page.getByRole("list", { name: "Timeline" }), STARTER, "overloaded", "Waited", RELIEVER);
});

test("a spent chain shows every attempt, and Retry works after a reload", async (t) => {
  const { stage, page, ui } = await visit(t);
  await stage.behave("overloaded_in_stream", "overloaded", "bad_key");
  await ui.send("Anyone there?");
  await shows(ui.alert, ...CHAIN, "overloaded", "rejected the API key");
  assert.ok(await ui.button("Send").isEnabled());

  await page.reload();
  await stage.heal();
  await ui.button("Retry", ui.alert).click();
  await shows(ui.answers, "Hello from starter.");
  await gone(ui.alert);
  assert.equal(await ui.questions.count(), 1);
});

test("the lock-out: cooldowns show and count down, and Reset lifts each", async (t) => {
  const { stage, ui } = await visit(t, {
    configure: (config) => (config.agents.defaults.timeouts = { idleSeconds: 0.3, stallSeconds: 1 }),
  });
  await stage.behave("silent", rateLimited(240), "bad_key");
  await ui.send("A long prompt");
  await shows(ui.alert, "exceeded a pinchhit timeout", "rate-limited", "rejected the API key");

  await ui.open("Models");
  await shows(ui.row(RELIEVER), "cooling", "rate limit", /\d min \d+ s/, /Rate limit/);
  await shows(ui.row(CLOSER), "cooling", "auth");
  await shows(ui.row(STARTER), "ready");
  const timeLeft = ui.row(RELIEVER).locator("time");
  const first = await timeLeft.innerText();
  await eventually("the countdown to move", async () => (await timeLeft.innerText()) !== first);

  await ui.button("Reset", ui.row(RELIEVER)).click();
  await shows(ui.row(RELIEVER), "ready");
  await shows(ui.row(CLOSER), "cooling");
  await ui.button("Lift all cooldowns").click();
  await shows(ui.row(CLOSER), "ready");

  await stage.heal();
  await ui.open("Chat");
  await ui.send("And now?");
  await shows(ui.answers, "Hello from starter.");
});

test("a waiting turn says why, and Stop frees the session", async (t) => {
  const { stage, ui } = await visit(t);
  await stage.behave("silent");
  await ui.send("Anyone there?");
  await shows(ui.turn, "starter", /thinking for \d+ s/);
  await ui.button("Stop").click();
  await gone(ui.turn);
  await gone(ui.button("Stop"));
  assert.equal(await ui.alert.count(), 0);

  await stage.heal();
  await ui.button("Retry").click();
  await shows(ui.answers, "Hello from starter.");
});

test("a retry is counted while it waits", async (t) => {
  const { stage, ui } = await visit(t, {
    configure: (config) => (config.agents.defaults.model.retryDelaysSeconds = [0.02, 60]),
  });
  await stage.behave("overloaded");
  await ui.send("Anyone there?");
  await shows(ui.turn, "is overloaded", "retry 2 of 2");
});

test("text that was cut is replaced by the fallback's answer", async (t) => {
  const { stage, page, ui } = await visit(t, {
    configure: (config) => (config.agents.defaults.model.retryDelaysSeconds = []),
  });
  await stage.behave(breaksOff("Take the night bus from the old station", 4, "cut"));
  await ui.send("Which way?");
  await shows(ui.answers, "Hello from reliever.");
  assert.doesNotMatch(await page.getByRole("log").innerText(), /night bus/);
});

test("a reload in mid-answer neither loses nor repeats a word", async (t) => {
  const { stage, page, ui } = await visit(t);
  const text = Array.from({ length: 3000 }, (_, index) => `w${index}`).join(" ");
  await stage.behave(says(text, { paceMs: 20 }));
  await ui.send("Count");
  await shows(ui.turn, "w5 ");
  await page.reload();
  const streamed = ui.turn.locator(".markdown");
  const atReload = await streamed.innerText();
  const later = await eventually("more text", async () => {
    const now = await streamed.innerText();
    return now.length > atReload.length + 100 && now;
  });
  assert.equal(later, text.slice(0, later.length));
});

test("an open page outlives a crash of the gateway, and loses no message", async (t) => {
  const { stage, page, ui } = await visit(t);
  await stage.behave("silent");
  await ui.send("Before the crash");
  await ui.turn.waitFor();
  await stage.killGateway();
  await page.getByText("The gateway is not answering.").waitFor();
  await ui.send("During the crash");
  const unsent = ui.alert.filter({ hasText: "Not sent" });
  await shows(unsent, "During the crash");

  await stage.heal();
  await stage.startGateway();
  await gone(page.getByText("The gateway is not answering."));
  await ui.button("Retry", page.getByRole("log").getByRole("alert")).click();
  await shows(ui.answers, "Hello from starter.");
  await ui.button("Retry", unsent).click();
  await ui.answers.nth(1).waitFor();
  assert.deepEqual(await ui.questions.allInnerTexts(), ["Before the crash", "During the crash"]);
});

test("a message whose acknowledgement was lost is stored once", async (t) => {
  const { page, ui } = await visit(t);
  await page.route("**/messages", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await ui.send("Only once");
  await shows(ui.answers, "Hello from starter.");
  await ui.button("Retry", ui.alert).click();
  await ui.send("And this");
  await ui.answers.nth(1).waitFor();
  assert.deepEqual(await ui.questions.allInnerTexts(), ["Only once", "And this"]);
});

test("a message that was not sent outlasts another tab and a reload", async (t) => {
  const { page, ui } = await visit(t);
  await page.route("**/messages", (route) => route.abort(), { times: 1 });
  await ui.send("Written with care");
  await shows(ui.alert, "Not sent");
  await ui.open("Models");
  await page.reload();
  await ui.open("Chat");
  await shows(ui.alert, "Written with care");
  await ui.button("Retry", ui.alert).click();
  await shows(ui.answers, "Hello from starter.");
  await page.reload();
  await shows(ui.questions, "Written with care");
  assert.equal(await ui.alert.count(), 0);
});

test("messages of a chat that never began are retried into it, whichever chat is open", async (t) => {
  const { stage, page, ui } = await visit(t);
  await page.route("**/api/sessions", (route) => route.abort(), { times: 2 });
  await page.getByRole("combobox", { name: "Model" }).selectOption(CLOSER);
  await ui.send("One");
  await ui.send("Two");
  await ui.alert.nth(1).waitFor();
  const other = await stage.api("POST", "sessions", { title: "Another matter" });
  for (const answered of [0, 1]) {
    await page.getByRole("link", { name: /Another matter/ }).click();
    await page.reload();
    await page.getByRole("heading", { name: "Another matter" }).waitFor();
    await ui.button("Retry", ui.alert.first()).click();
    await eventually("the call", async () => (await stage.calls()).length > answered);
  }
  assert.deepEqual((await stage.api("GET", `sessions/${other.id}`)).messages, []);
  await page.getByRole("link", { name: /One/ }).click();
  await shows(ui.answers.nth(1), "Hello from closer.");
  assert.deepEqual(await ui.questions.allInnerTexts(), ["One", "Two"]);
});

test("two windows keep each other's messages that were not sent", async (t) => {
  const { page, ui } = await visit(t);
  const other = await page.context().newPage();
  await other.goto(page.url());
  await other.locator("#message").waitFor();
  await page.context().route("**/messages", (route) => route.abort());
  await ui.send("From the first");
  await shows(other.getByRole("alert"), "From the first");
  await other.locator("#message").fill("From the second");
  await other.locator("#message").press("Enter");
  await other.getByRole("alert").nth(1).waitFor();
  await page.reload();
  await shows(ui.alert.first(), "From the first");
  await shows(ui.alert.last(), "From the second");
});

test("an answer that the disk would not take can still be read", { skip: process.platform !== "linux" }, async (t) => {
  const { stage, page, ui } = await visit(t);
  await stage.behave("silent");
  await ui.send("First");
  await ui.send("Second");
  await page.getByText("Queued", { exact: true }).waitFor();
  await eventually("the first call", async () => (await stage.calls()).length);
  await stage.heal();
  execFileSync("prlimit", [`--pid=${(await stage.api("GET", "status")).pid}`, "--fsize=0"]);
  await ui.button("Stop").click();
  await shows(page.getByRole("log"), "Hello from starter.", "Not saved", "disk is full");
  const [{ id }] = (await stage.api("GET", "sessions")).sessions;
  assert.match(await stage.command("sessions", "show", id), /Hello from starter/);
});
