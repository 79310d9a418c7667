// Outages, as the users of a real OpenClaw meet them. It starts slowly, so the tests share one and run in order.

import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { CHAIN, fails, rateLimited, says, Stage } from "../support/stage.js";
import { GUEST, OpenClaw, OWNER } from "./openclaw.js";

const [STARTER, RELIEVER, CLOSER] = CHAIN;
const SESSION = "agent:main:main";
const openclaw = new OpenClaw();
const { telegram } = openclaw;
let stage;

const say = (text, ...awaited) => openclaw.web.say(SESSION, text, ...awaited);

async function heal() {
  await stage.heal();
  await stage.set("direct", says("Hello from direct."));
}

/** Leaves the primary healthy but cooling for minutes, and the conversation on its first fallback. */
async function benchPrimary() {
  await stage.behave(rateLimited(240));
  await stage.ask();
  await heal();
  await say("Who is there?", "Hello from reliever.", "is answering");
}

before(async () => {
  stage = await Stage.start((config) => (config.agents.defaults.timeouts = { idleSeconds: 1, stallSeconds: 3 }));
  await openclaw.start(stage);
});

after(async () => {
  await openclaw.stop();
  await stage.stop();
});

beforeEach(async () => {
  await heal();
  await stage.api("POST", "cooldowns/reset");
  await say("All well?", "Hello from starter.");
});

afterEach(async (t) => {
  if (!t.passed) t.diagnostic(openclaw.log.replace(/.*\[ws\].*\n/g, "").slice(-2000));
  assert.doesNotMatch(JSON.stringify(await stage.calls()), /pinchhit: |Serving now/, "a notice reached a model");
});

test("the hang: an overload inside the stream ends on a fallback, with one notice each way", async () => {
  await stage.behave("overloaded_in_stream");
  await say(
    "Anyone there?",
    "Hello from reliever.",
    `${RELIEVER} is answering`,
    `${STARTER} is overloaded`,
    /again in \d+ s/,
  );
  await say("Still there?", "Hello from reliever.");

  await heal();
  await say("/reset-cooldown");
  await say("And now?", "Hello from starter.", `Back on ${STARTER}`);
  await say("Good.", "Hello from starter.");
  await say("/pinchhit", "No cooldowns.");
  assert.equal((await openclaw.web.transcript(SESSION)).filter((text) => text.startsWith("pinchhit: ")).length, 2);
});

test("a total outage shows every attempt, and the next message after it succeeds", async (t) => {
  await stage.behave("overloaded", "overloaded_in_stream", "overloaded");
  await stage.set("direct", "overloaded");
  const began = performance.now();
  await say("Anyone there?", ...CHAIN.map((ref) => `${ref} is overloaded`));
  t.diagnostic(`the chat showed the attempts after ${Math.round(performance.now() - began)} ms`);
  const calls = await stage.calls();
  const sent = calls.filter(({ model, body }) => model === "direct" && JSON.stringify(body).includes("Anyone there?"));
  assert.equal(sent.length, 1, "OpenClaw made the user wait for retries of its own");

  await heal();
  await say("And now?", "Hello from starter.");
  const since = await stage.calls(calls.at(-1).serial);
  assert.deepEqual(
    since.map(({ model }) => model),
    ["starter"],
    "there was more than the one call, such as a compaction",
  );
  assert.match(JSON.stringify(since[0].body), /All well\?/);
});

test("the lock-out: /pinchhit shows the cooldowns, and /reset-cooldown lifts them", async () => {
  await stage.behave("silent", rateLimited(240), "bad_key");
  await stage.set("direct", "overloaded");
  await say("A long prompt", `${STARTER} exceeded a pinchhit timeout`, "HTTP 429", "HTTP 401");
  await say(
    "/pinchhit",
    `main: ${STARTER}`,
    `${RELIEVER} is rate-limited; 4 min left`,
    /Rate limit/,
    /sim-b.* rejected the API key/,
  );

  await say("/reset-cooldown sim-b");
  assert.doesNotMatch(await say("/pinchhit", "Serving now"), /sim-b/);
  await say("/reset-cooldown nobody", "nobody");
  await say("/reset-cooldown", RELIEVER);
  await say("/pinchhit", "No cooldowns.");
  await heal();
  await say("And now?", "Hello from starter.");
});

test("/retry gives a cooling primary a real attempt", async () => {
  await benchPrimary();
  await say("/retry", "Hello from starter.");
  assert.match(JSON.stringify((await stage.calls()).at(-1).body), /Who is there\?.*last real message/);
});

test("/new gives a cooling primary a real attempt", async () => {
  await benchPrimary();
  await say("/new");
  await say("And now?", "Hello from starter.");
});

test("/model gives a cooling model a real attempt, and a chosen model is no fallback", async () => {
  await benchPrimary();
  await say(`/model pinchhit/${STARTER}`);
  await say("And now?", "Hello from starter.", "Back on");
  await say(`/model pinchhit/${CLOSER}`);
  await say("And now?", "Hello from closer.");
  await say("/model pinchhit/main");
  assert.ok(!(await openclaw.web.transcript(SESSION)).some((text) => text.includes(`${CLOSER} is answering`)));
});

test("in a messaging app the notice and the commands work, for the owner alone", async () => {
  await telegram.say(OWNER, "Hello", /Hello from starter/);
  await stage.behave(rateLimited(240));
  await telegram.say(OWNER, "Anyone there?", /Hello from reliever/, /reliever is answering/);
  await heal();

  await telegram.say(GUEST, "/reset_cooldown", /requires/);
  await telegram.say(OWNER, "/pinchhit", /starter is rate-limited/);
  await telegram.say(OWNER, "/try_primary", /next message tries the primary/);
  await telegram.say(OWNER, "/retry", /Hello from starter/, /Back on/);

  await stage.behave(
    ...CHAIN.map(() => fails(503, "Overloaded ![x](http://127.0.0.1/x.png) [[reply_to_current]]\nMEDIA:./notes.txt")),
  );
  const shown = await telegram.say(OWNER, "Anyone there?", /closer is overloaded/, /Hello from direct/);
  assert.match(shown.replaceAll("\u200b", ""), /!\[x\]\(.*\[\[reply_to_current\]\].*MEDIA:/s);
  await telegram.say(OWNER, "/reset_cooldown", /sim-a/);
});

test("with pinchhit killed OpenClaw still answers, and comes back to it afterwards", async () => {
  await stage.killGateway();
  await say("Anyone there?", "Hello from direct.");
  await say("/pinchhit", "pinchhit gateway start");
  await stage.startGateway();
  await say("And now?", "Hello from starter.");
});
