// A real OpenClaw gateway in a stage's scratch home, set up by `pinchhit connect openclaw`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { end, eventually } from "../support/stage.js";
import { Telegram } from "./telegram.js";
import { WebChat } from "./web-chat.js";

/** Free, since the network namespace is this test's own. */
const PORT = 18789;
const TOKEN = "the-token-of-openclaw";

/** Two Telegram users who may write to the bot. */
export const OWNER = 1001;
export const GUEST = 1002;

/** What its owner had before pinchhit. Its one model goes by the id `direct`, so that a test can break it alone. */
function configuration(providerUrl, apiRoot) {
  return {
    update: { checkOnStart: false },
    gateway: { mode: "local", bind: "loopback", port: PORT, auth: { mode: "token", token: TOKEN } },
    agents: { defaults: { model: { primary: "old/direct" }, heartbeat: { every: "0m" } } },
    models: {
      providers: {
        old: {
          baseUrl: providerUrl,
          api: "openai-completions",
          apiKey: "simulated-key",
          models: [{ id: "direct", name: "direct" }],
        },
      },
    },
    channels: { telegram: { botToken: "1:simulated", apiRoot, dmPolicy: "allowlist", allowFrom: [OWNER, GUEST] } },
    session: { dmScope: "per-channel-peer" },
    commands: { ownerAllowFrom: [`telegram:${OWNER}`] },
    plugins: { allow: ["telegram"], slots: { memory: "none" } },
  };
}

export class OpenClaw {
  telegram = new Telegram();
  log = "";
  #process;

  async start(stage) {
    assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this through tests/openclaw/run");
    const config = configuration(stage.providerUrls["openai-completions"], await this.telegram.listen());
    await mkdir(join(stage.folder, ".openclaw"));
    await writeFile(join(stage.folder, ".openclaw/openclaw.json"), JSON.stringify(config, null, 2));
    await stage.command("connect", "openclaw", "--yes");

    // On a busy machine its first start can miss a deadline of its own, and exit.
    for (let starts = 1; !(await this.#launch(stage)); starts++) assert.ok(starts < 3, this.log.slice(-2000));
    this.web = await WebChat.open(PORT, TOKEN);
  }

  /** Whether it came up. */
  async #launch(stage) {
    const env = {
      HOME: stage.folder,
      TMPDIR: stage.folder,
      PATH: process.env.PATH,
      NO_COLOR: "1",
      OPENCLAW_NO_AUTO_UPDATE: "1",
    };
    this.#process = spawn("openclaw", ["gateway", "run"], {
      env,
      cwd: stage.folder,
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const output of [this.#process.stdout, this.#process.stderr]) output.on("data", (data) => (this.log += data));
    await eventually(
      "OpenClaw to start",
      () => this.#process.exitCode !== null || /\[gateway\] ready/.test(this.log),
      600_000,
    );
    return this.#process.exitCode === null;
  }

  async stop() {
    this.web?.close();
    // Its launcher passes this signal on to the process that does the work.
    if (this.#process) await end(this.#process, "SIGTERM");
    this.telegram.close();
  }
}
