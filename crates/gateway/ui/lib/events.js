// The page's one connection to /api/events.

/** @import { Event } from "./types.js" */
import { request } from "./api.js";
import { Store } from "./store.js";

/** The gateway pings every 15 s, so this much silence means a dead connection. */
const SILENCE_MS = 40_000;
const RECONNECT_MS = 1000;

export const link = new Store(/** @type {"connecting" | "live" | "lost"} */ ("connecting"));

/** @type {Set<(event: Event) => void>} */
const listeners = new Set();
let clockSkewMs = 0;
let firstVersion = "";

/** The time by the gateway's clock, which a phone's may not agree with. */
export const gatewayNow = () => Date.now() + clockSkewMs;

/**
 * Whether events may have been missed before this one.
 * @param {Event} event
 */
export const followsGap = (event) => event.type === "hello" || event.type === "resync";

/** @param {(event: Event) => void} listener */
export function listen(listener) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/**
 * Stays connected until the returned function is called. A hidden page hangs up, because a browser opens only six
 * connections to one origin and forgotten tabs would use them all.
 */
export function connect() {
  let visit = new AbortController();
  const followWhileVisible = () => {
    visit.abort();
    visit = new AbortController();
    if (!document.hidden) void follow(visit.signal);
  };
  document.addEventListener("visibilitychange", followWhileVisible);
  followWhileVisible();
  return () => {
    document.removeEventListener("visibilitychange", followWhileVisible);
    visit.abort();
  };
}

/** @param {AbortSignal} signal */
async function follow(signal) {
  while (!signal.aborted) {
    // However the stream ends, the remedy is to open it again.
    await readStream(signal).catch(() => {});
    if (signal.aborted) return;
    link.set("lost");
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/** @param {AbortSignal} signal */
async function readStream(signal) {
  const silence = new AbortController();
  const startWatchdog = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let watchdog = startWatchdog();
  const { body } = await request("GET", "events", { signal: AbortSignal.any([signal, silence.signal]) });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    clearTimeout(watchdog);
    watchdog = startWatchdog();
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) deliver(JSON.parse(line.slice("data:".length)));
    }
  }
}

/** @param {Event} event */
function deliver(event) {
  if ("now" in event) clockSkewMs = Date.parse(event.now) - Date.now();
  if (event.type === "hello") {
    firstVersion ||= event.version;
    // An upgraded gateway brings its own UI.
    if (event.version !== firstVersion) location.reload();
    link.set("live");
  }
  for (const listener of listeners) listener(event);
}
