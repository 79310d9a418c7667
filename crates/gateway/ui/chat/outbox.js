// Messages on their way to the gateway. One that does not arrive is kept, also across tabs and page loads.

/** @import { Session, SessionSettings } from "../lib/types.js" */
import { call, messageOf, sessionPath } from "../lib/api.js";
import { go, route } from "../lib/route.js";
import { remembered, useStore } from "../lib/store.js";

/**
 * The chat that a message was written in: a session, or else the key and settings of a chat that has none yet.
 * @typedef {{session?: string, newChat?: string, settings?: SessionSettings}} Destination
 */

/**
 * A message that the gateway has not acknowledged. Sending it again under the same key cannot store it twice.
 * @typedef {Destination & {text: string, key: string, error?: string}} Outgoing
 */

const kept = remembered("unsent", { shared: true });
/** @type {Map<string | undefined, string>} The session of each new chat, for messages that are still queued. */
const started = new Map();
let queue = Promise.resolve();

/** @type {(json: string) => Outgoing[]} */
const listIn = (json) => JSON.parse(json || "[]");

/** @param {(unsent: Outgoing[]) => Outgoing[]} edit */
const change = (edit) => kept.set(JSON.stringify(edit(listIn(kept.value))));

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const useUnsent = () => listIn(useStore(kept));

/** @param {Outgoing} outgoing */
export function discard(outgoing) {
  change((unsent) => unsent.filter(({ key }) => key !== outgoing.key));
}

/**
 * Sends messages one after another, so that they arrive in the order in which they were written.
 * @param {Outgoing} outgoing
 */
export function send(outgoing) {
  discard(outgoing);
  queue = queue.then(async () => {
    const { text, key } = outgoing;
    let { session } = outgoing;
    try {
      session ??= started.get(outgoing.newChat) ?? (await start(outgoing));
      await call("POST", `${sessionPath(session)}/messages`, { body: { text }, headers: { "idempotency-key": key } });
    } catch (error) {
      change((unsent) => [...unsent, { ...outgoing, session, error: messageOf(error) }]);
    }
  });
}

/**
 * A session is made by its first message, so that looking around leaves no empty ones behind.
 * @param {Destination} destination
 */
async function start({ newChat, settings = {} }) {
  /** @type {Session} */
  const { id } = await call("POST", "sessions", { body: settings });
  started.set(newChat, id);
  change((unsent) => unsent.map((other) => (other.newChat === newChat ? { session: id, ...other } : other)));
  if (route.value.tab === "chat") go("chat", id, { replace: true });
  return id;
}
