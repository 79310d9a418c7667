// A stand-in for Telegram's Bot API: enough for OpenClaw to poll for messages and to reply.

import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { replies } from "./replies.js";

const BOT = { id: 1, is_bot: true, first_name: "Bot", username: "test_bot" };

export class Telegram {
  /** The bot's messages that have not been deleted, by id, as last edited. */
  #shown = new Map();
  #updates = [];
  #lastId = 0;
  #server = createServer(async (request, response) => {
    const result = await this.#call(request.url.split("/").pop(), JSON.parse((await readText(request)) || "{}"));
    response.setHeader("content-type", "application/json").end(JSON.stringify({ ok: true, result }));
  });

  /** Gives the value for OpenClaw's `apiRoot`. */
  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  /** Writes to the bot as `user`, and gives all of its replies once they hold each of `awaited`. */
  say(user, text, ...awaited) {
    const id = ++this.#lastId;
    const entities = text.startsWith("/")
      ? [{ type: "bot_command", offset: 0, length: text.split(" ")[0].length }]
      : [];
    const from = { id: user, is_bot: false, first_name: "User" };
    this.#updates.push({ update_id: id, message: { ...message(id, user, text), from, entities } });
    return replies(text, awaited, () => [...this.#shown].flatMap(([sent, reply]) => (sent > id ? [reply] : [])));
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #call(method, { offset = 0, chat_id: chat, message_id: id, text }) {
    switch (method) {
      case "getMe":
        return BOT;
      case "getUpdates":
        await sleep(250);
        return this.#updates.filter((update) => update.update_id >= offset);
      case "sendMessage":
      case "editMessageText":
        id ??= ++this.#lastId;
        this.#shown.set(id, text);
        return { ...message(id, Number(chat), text), from: BOT };
      case "deleteMessage":
        return this.#shown.delete(id);
      default:
        return true;
    }
  }
}

const message = (id, chat, text) => ({
  message_id: id,
  date: Math.floor(Date.now() / 1000),
  chat: { id: chat, type: "private" },
  text,
});
