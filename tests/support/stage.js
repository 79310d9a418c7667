// The real pinchhit binary in a scratch home, in front of simulated providers.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const built = (path) => fileURLToPath(new URL(`../../target/debug/${path}`, import.meta.url));
export const PINCHHIT = resolve(process.env.PINCHHIT_BIN ?? built("pinchhit"));
const SIMULATOR = resolve(process.env.PINCHHIT_SIM ?? built("examples/remote"));

/** The default chain. The first two share a provider; the last speaks another API. */
export const CHAIN = ["sim-a/starter", "sim-a/reliever", "sim-b/closer"];

const duration = (ms) => ({ secs: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 });

// Behaviours of a simulated model, as `sim::Behaviour` reads them.
export const says = (text, { paceMs = 0, reasoning } = {}) => ({
  answers: { text, reasoning, pace: duration(paceMs) },
});
export const breaksOff = (text, words, how) => ({ breaks: { answer: { text }, after_words: words, how } });
export const rateLimited = (seconds) => ({ rate_limited: { retry_after: duration(seconds * 1000) } });
export const fails = (status, message) => ({
  raw: { status, headers: [], body: JSON.stringify({ error: { message } }) },
});

/** The first truthy result of `probe`. */
export async function eventually(what, probe, patienceMs = 30_000) {
  const deadline = Date.now() + patienceMs;
  while (Date.now() < deadline) {
    const result = await probe();
    if (result) return result;
    await sleep(25);
  }
  throw new Error(`gave up waiting for ${what}`);
}

export async function end(child, signal = "SIGKILL") {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill(signal);
  await once(child, "exit");
}

export class Stage {
  #simulator;
  #replies;
  #gateway;
  #port = 0;

  /** `configure` may change the configuration before the gateway starts. */
  static async start(configure = () => {}) {
    const stage = new Stage();
    stage.folder = await mkdtemp(join(tmpdir(), "pinchhit-test-"));
    stage.env = { HOME: stage.folder, PINCHHIT_HOME: stage.folder, PATH: process.env.PATH };
    stage.#simulator = spawn(SIMULATOR, { stdio: ["pipe", "pipe", "inherit"] });
    await once(stage.#simulator, "spawn");
    stage.#replies = createInterface({ input: stage.#simulator.stdout })[Symbol.asyncIterator]();
    stage.providerUrls = await stage.#reply();

    const provider = (api, apiKey) => ({ api, apiKey, baseUrl: stage.providerUrls[api] });
    const [primary, ...fallbacks] = CHAIN;
    stage.config = {
      models: {
        providers: {
          "sim-a": provider("openai-completions", "simulated-key-a"),
          "sim-b": provider("anthropic-messages", "simulated-key-b"),
        },
      },
      agents: { defaults: { model: { primary, fallbacks, retryDelaysSeconds: [0.02, 0.02] } } },
    };
    configure(stage.config);
    await stage.writeConfig(JSON.stringify(stage.config));
    await stage.heal();
    await stage.startGateway().catch(async (error) => {
      await stage.stop();
      throw error;
    });
    return stage;
  }

  writeConfig(text) {
    return writeFile(join(this.folder, "pinchhit.json"), text);
  }

  /** A second start takes the port of the first. */
  async startGateway() {
    const gateway = spawn(PINCHHIT, ["serve", "--port", String(this.#port)], {
      env: this.env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#gateway = gateway;
    let log = "";
    gateway.stderr.on("data", (data) => (log += data));
    const { url, token } = await eventually("the gateway", async () => {
      if (gateway.exitCode !== null) throw new Error(`the gateway did not start:\n${log}`);
      const running = await readFile(join(this.folder, "gateway.json"), "utf8").then(JSON.parse, () => null);
      return running?.pid === gateway.pid && running;
    });
    Object.assign(this, { url, token });
    this.#port = new URL(url).port;
  }

  killGateway() {
    return end(this.#gateway);
  }

  async stop() {
    await Promise.all([end(this.#gateway), end(this.#simulator)]);
    await rm(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Gives each model of `CHAIN` a behaviour, by position. Those left out stay as they are. */
  async behave(...behaviours) {
    for (const [place, behaviour] of behaviours.entries()) {
      if (behaviour) await this.set(CHAIN[place].split("/")[1], behaviour);
    }
  }

  set(model, behaviour) {
    return this.#tell({ set: { model, behaviour } });
  }

  /** Each model answers "Hello from" and its id. */
  heal() {
    return this.behave(...CHAIN.map((ref) => says(`Hello from ${ref.split("/")[1]}.`)));
  }

  /** What the providers have been sent: `{serial, model, body}`. */
  calls(afterSerial = 0) {
    return this.#tell({ calls_after: afterSerial });
  }

  async api(method, path, body) {
    const response = await this.#send(method, `/api/${path}`, body, this.token);
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response.status === 204 ? null : response.json();
  }

  /** One request through a model API. Gives its id. */
  async ask(model = "main", token = this.token) {
    const response = await this.#send(
      "POST",
      "/v1/chat/completions",
      { model, messages: [{ role: "user", content: "Hi" }] },
      token,
    );
    await response.arrayBuffer();
    return response.headers.get("x-request-id");
  }

  async command(...args) {
    return (await promisify(execFile)(PINCHHIT, args, { env: this.env })).stdout;
  }

  #send(method, path, body, token) {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    return fetch(this.url + path, { method, headers, body: body && JSON.stringify(body) });
  }

  #tell(command) {
    this.#simulator.stdin.write(`${JSON.stringify(command)}\n`);
    return this.#reply();
  }

  async #reply() {
    return JSON.parse((await this.#replies.next()).value);
  }
}
