/** @import { Session, Sessions } from "../lib/types.js" */
import { shortMoment } from "../lib/format.js";
import { html } from "../lib/html.js";
import { icon } from "../lib/icon.js";
import { go, href } from "../lib/route.js";
import { dot, withValue } from "../lib/widgets.js";
import { focusComposer } from "./composer.js";

/** Stands for a session's id in the URL until the first message is sent. */
export const NEW = "new";

/** @param {Session} session */
export const titleOf = (session) => session.title || "Untitled";

/**
 * @param {{list?: Sessions, current: string, open: boolean, search: string, onSearch: (text: string) => void,
 *   onMore: () => void, onChosen: () => void}} props
 */
export function SessionList({ list, current, open, search, onSearch, onMore, onChosen }) {
  function startNew() {
    go("chat", NEW);
    onChosen();
    focusComposer();
  }
  // The list is one stop for Tab, and the arrow keys move within it.
  const tabStop = list?.sessions.find(({ id }) => id === current) ?? list?.sessions[0];
  /** @param {Session} session */
  const entry = (session) => html`<a
    key=${session.id} href=${href("chat", session.id)} aria-current=${session.id === current && "page"}
    tabindex=${session === tabStop ? 0 : -1} onClick=${onChosen} onKeyDown=${moveFocus}
  >
    <span class="clip">${titleOf(session)}</span>
    <time class="push figure" datetime=${session.updatedAt}>
      ${session.state === "running" ? dot("busy") : shortMoment(session.updatedAt)}
    </time>
  </a>`;

  return html`<div class="sessions ${open ? "open" : ""}">
    <button onClick=${startNew}>${icon("plus")}New chat</button>
    <input
      type="search" aria-label="Search sessions" placeholder="Search" value=${search} onInput=${withValue(onSearch)}
    />
    <nav aria-label="Sessions">
      ${list?.sessions.map(entry)}
      ${
        list?.total === 0 &&
        html`<p class="muted small">${search ? "No title matches." : "Your chats are kept here, across restarts."}</p>`
      }
      ${list && list.total > list.sessions.length && html`<button class="quiet" onClick=${onMore}>Show more</button>`}
    </nav>
  </div>`;
}

/** @param {KeyboardEvent & {currentTarget: HTMLElement}} event */
function moveFocus(event) {
  const { previousElementSibling, nextElementSibling } = event.currentTarget;
  const neighbour = { ArrowUp: previousElementSibling, ArrowDown: nextElementSibling }[event.key];
  if (!(neighbour instanceof HTMLElement)) return;
  event.preventDefault();
  neighbour.focus();
}
