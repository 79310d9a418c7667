// OpenClaw's web chat, as its gateway's WebSocket protocol carries it.

import { randomUUID } from "node:crypto";
import { eventually } from "../support/stage.js";
import { replies } from "./replies.js";

const textOf = ({ content }) => (Array.isArray(content) ? content.map(({ text }) => text).join("\n") : content);
const identity = (entry) => `${entry.timestamp} ${textOf(entry)}`;

export class WebChat {
  #frames = [];
  #socket;

  static async open(port, token) {
    const chat = new WebChat();
    chat.#socket = new WebSocket(`ws://127.0.0.1:${port}`);
    chat.#socket.onmessage = ({ data }) => chat.#frames.push(JSON.parse(data));
    await eventually("OpenClaw's greeting", () => chat.#frames.length, 120_000);
    await chat.call("connect", {
      minProtocol: 3,
      maxProtocol: 9,
      client: { id: "gateway-client", mode: "backend", version: "1", platform: process.platform },
      role: "operator",
      scopes: ["operator.admin"],
      auth: { token },
    });
    return chat;
  }

  async call(method, params) {
    const id = randomUUID();
    this.#socket.send(JSON.stringify({ type: "req", id, method, params }));
    const reply = await eventually(
      `the reply to ${method}`,
      () => this.#frames.find((frame) => frame.id === id),
      300_000,
    );
    if (!reply.ok) throw new Error(`${method}: ${reply.error.message}`);
    return reply.payload;
  }

  /**
   * Sends a message and waits for its turn to end. Gives the replies as the transcript holds them, which is what the
   * page shows, once they hold each of `awaited`.
   */
  async say(sessionKey, message, ...awaited) {
    const earlier = new Set((await this.#history(sessionKey)).map(identity));
    const { runId } = await this.call("chat.send", { sessionKey, message, idempotencyKey: randomUUID() });
    await this.call("agent.wait", { runId, timeoutMs: 240_000 });
    return replies(message, awaited, async () =>
      (await this.#history(sessionKey))
        .filter((entry) => entry.role === "assistant" && !earlier.has(identity(entry)))
        .map(textOf),
    );
  }

  async transcript(sessionKey) {
    return (await this.#history(sessionKey)).map(textOf);
  }

  async #history(sessionKey) {
    return (await this.call("chat.history", { sessionKey, limit: 200 })).messages;
  }

  close() {
    this.#socket.close();
  }
}
