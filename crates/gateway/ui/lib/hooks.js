/** @import { Event } from "./types.js" */
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { call, messageOf } from "./api.js";
import { followsGap, gatewayNow, listen } from "./events.js";

/** A busy gateway sends many events a second; one fetch in this time serves them all. */
const REFRESH_GAP_MS = 400;

/**
 * The answer to a GET, fetched again after any of the events in `staleAfter` and after a gap in the events. While
 * `path` changes, the old answer stays, so that a list does not blink under a search.
 * @template T
 * @param {string} path
 * @param {Event["type"][]} staleAfter
 * @param {number} [everyMs] for answers that change with time alone
 * @returns {{data?: T, error?: string}}
 */
export function useResource(path, staleAfter, everyMs) {
  const [state, setState] = useState(/** @type {{data?: T, error?: string}} */ ({}));
  useLayoutEffect(() => {
    let wanted = true;
    let stale = false;
    let busy = false;
    async function refresh() {
      stale = true;
      if (busy) return;
      busy = true;
      while (stale && wanted) {
        stale = false;
        try {
          const data = await call("GET", path);
          if (wanted) setState({ data });
        } catch (error) {
          if (wanted) setState((old) => ({ ...old, error: messageOf(error) }));
        }
        await new Promise((resolve) => setTimeout(resolve, REFRESH_GAP_MS));
      }
      busy = false;
    }
    const stopListening = listen((event) => (followsGap(event) || staleAfter.includes(event.type)) && refresh());
    const timer = everyMs && setInterval(() => document.hidden || refresh(), everyMs);
    void refresh();
    return () => {
      wanted = false;
      stopListening();
      clearInterval(timer);
    };
  }, [path]);
  return state;
}

/** The gateway's time; the component is drawn again every second. */
export function useNow() {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return gatewayNow();
}

/**
 * `text`, once the typing has paused.
 * @param {string} text
 */
export function useSettled(text) {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), 150);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
