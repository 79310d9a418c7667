// Keeps one session up to date: a snapshot, then the events that came since it was asked for.

/** @import { Event, Message, SessionView } from "../lib/types.js" */
import { useLayoutEffect, useMemo } from "preact/hooks";
import { ApiError, call, messageOf, query, sessionPath } from "../lib/api.js";
import { followsGap, listen } from "../lib/events.js";
import { Store, useStore } from "../lib/store.js";

const PAGE = 30;

/** @typedef {{view?: SessionView, error?: string, gone?: boolean}} Followed */

/** @param {string} id empty for a session that does not exist yet */
export function useSession(id) {
  const follower = useMemo(() => new Follower(id), [id]);
  useLayoutEffect(() => (id ? follower.start() : undefined), [follower]);
  return { ...useStore(follower.shown), follower };
}

class Follower {
  /** Lags `#state` by at most a frame, so that a fast stream is drawn once a frame. */
  shown = new Store(/** @type {Followed} */ ({}));
  /** @type {Followed} */
  #state = {};
  /**
   * The events since the snapshot now on its way was asked for.
   * @type {Event[] | null}
   */
  #backlog = null;
  #id;

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
  }

  start() {
    void this.reload();
    return listen((event) => (followsGap(event) ? this.reload() : this.#receive(event)));
  }

  async reload() {
    const backlog = (this.#backlog = /** @type {Event[]} */ ([]));
    const outcome = await this.#fetch({ limit: Math.max(PAGE, this.#state.view?.messages.length ?? 0) }).then(
      (view) => ({ view: backlog.reduce(applied, view) }),
      (error) =>
        error instanceof ApiError && error.status === 404
          ? { gone: true }
          : { ...this.#state, error: messageOf(error) },
    );
    if (this.#backlog === backlog) this.#backlog = null;
    // A later snapshot is on its way, as on every page load. This one is only better than an empty page.
    else if (!this.#backlog || this.#state.view || this.#state.gone) return;
    this.#state = outcome;
    this.shown.set(outcome);
  }

  async loadEarlier() {
    const { messages, hasMore } = await this.#fetch({ limit: 4 * PAGE, before: this.#state.view?.messages[0]?.id });
    const { view } = this.#state;
    if (view) this.#update({ view: { ...view, hasMore, messages: merged(messages, view.messages) } });
  }

  /**
   * @param {{limit: number, before?: number}} page
   * @returns {Promise<SessionView>}
   */
  #fetch(page) {
    return call("GET", sessionPath(this.#id) + query(page));
  }

  /** @param {Event} event */
  #receive(event) {
    if (!("session" in event) || (event.type === "session" ? event.session.id : event.session) !== this.#id) return;
    this.#backlog?.push(event);
    if (event.type === "session_deleted") this.#update({ gone: true });
    else if (this.#state.view) this.#update({ view: applied(this.#state.view, event) });
  }

  /** @param {Followed} state */
  #update(state) {
    this.#state = state;
    requestAnimationFrame(() => this.shown.set(this.#state));
  }
}

/**
 * An event that the view already reflects does no lasting harm: those after it undo it.
 * @param {SessionView} view
 * @param {Event} event
 * @returns {SessionView}
 */
function applied(view, event) {
  const { turn } = view;
  switch (event.type) {
    case "session":
      return { ...view, ...event.session, error: event.error, turn: event.session.state === "idle" ? null : turn };
    case "message": {
      const { id, role, state } = event.message;
      const endsTurn = role === "assistant" ? id - 1 === turn?.message : id === turn?.message && state !== "running";
      return { ...view, messages: merged(view.messages, [event.message]), turn: endsTurn ? null : turn };
    }
    case "turn":
      return turn?.request === event.turn.request && turn.seq >= event.turn.seq ? view : { ...view, turn: event.turn };
    case "text":
      if (!turn || turn.seq >= event.seq) return view;
      return {
        ...view,
        turn: { ...turn, seq: event.seq, text: turn.text + event.text, reasoning: turn.reasoning + event.reasoning },
      };
    default:
      return view;
  }
}

/**
 * @param {Message[]} older
 * @param {Message[]} newer these replace older ones with the same id
 */
function merged(older, newer) {
  const byId = new Map([...older, ...newer].map((message) => [message.id, message]));
  return [...byId.values()].sort((a, b) => a.id - b.id);
}
