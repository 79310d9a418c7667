// A session's messages, the running turn and the last failure.

/** @import { Message, SessionView, Turn, TurnError } from "../lib/types.js" */
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { span } from "../lib/format.js";
import { useNow } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { icon } from "../lib/icon.js";
import { Markdown } from "../lib/markdown.js";
import { href } from "../lib/route.js";
import { badge, CopyButton, dot, modelName, prose, quote } from "../lib/widgets.js";
import { focusComposer } from "./composer.js";

/** @param {{view: SessionView, onRetry: () => void, onEarlier: () => void}} props */
export function Transcript({ view, onRetry, onEarlier }) {
  const { messages, turn, error } = view;
  const last = messages.findLast(({ role }) => role === "user");
  const scrolling = useScrolling(messages[0]?.id, last?.id);
  function retry() {
    onRetry();
    focusComposer();
  }
  const retryButton = html`<button onClick=${retry}>${icon("retry")}Retry</button>`;

  const entries = messages.flatMap((message) => {
    // Retry writes a new answer in the old one's place.
    if (turn && message.id === turn.message + 1 && message.role === "assistant") return [];
    const entry = html`<${Entry} key=${message.id} message=${message} alerted=${Boolean(error) && message === last} />`;
    return message.id === turn?.message ? [entry, html`<${RunningTurn} key="turn" turn=${turn} />`] : [entry];
  });
  return html`<div class="transcript" role="log" aria-label="Conversation" tabindex="0" ...${scrolling}>
    <div class="messages stack">
      ${view.hasMore && html`<button class="quiet" onClick=${onEarlier}>Show earlier</button>`}
      ${entries}
      ${
        error &&
        html`<div class="callout bad stack" role="alert">
        <h3>This turn got no answer</h3>
        ${failure(error)}
        <div class="row">${retryButton}${timelineLink(error.request)}</div>
      </div>`
      }
      ${view.state === "idle" && last?.state === "stopped" && html`<div>${retryButton}</div>`}
    </div>
  </div>`;
}

/**
 * Follows the end while the reader is there or has just written, and holds their place when earlier messages load.
 * @param {number | undefined} firstId
 * @param {number | undefined} lastQuestionId
 */
function useScrolling(firstId, lastQuestionId) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const place = useRef({ following: true, top: 0, height: 0, firstId, lastQuestionId }).current;
  useLayoutEffect(() => {
    const box = ref.current;
    if (!box) return;
    if (lastQuestionId !== place.lastQuestionId) place.following = true;
    if (firstId !== place.firstId) box.scrollTop = place.top + box.scrollHeight - place.height;
    else if (place.following) box.scrollTop = box.scrollHeight;
    Object.assign(place, { top: box.scrollTop, height: box.scrollHeight, firstId, lastQuestionId });
  });
  /** @param {{currentTarget: HTMLElement}} event */
  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) {
    const atEnd = scrollHeight - scrollTop - clientHeight < 24;
    place.following = atEnd || (place.following && scrollTop >= place.top);
    place.top = scrollTop;
  }
  return { ref, onScroll };
}

/** @param {{message: Message, alerted: boolean}} props `alerted`: its failure is shown in the alert */
function Entry({ message, alerted }) {
  // An unchanged element is skipped, so streaming does not draw the whole history again.
  return useMemo(() => {
    if (message.role === "user") return question(message, alerted);
    return message.role === "assistant" ? answer(message) : notice(message);
  }, [message, alerted]);
}

/**
 * @param {Message} message
 * @param {boolean} alerted
 */
function question({ text, state, error, partial }, alerted) {
  return html`
    <article class="message user" aria-label="You">
      <p class="verbatim">${text}</p>
      ${state === "queued" && badge("neutral", "Queued")}
    </article>
    ${
      (partial || state === "stopped") &&
      html`<div class="message muted">
      ${partial && html`<${Markdown} text=${partial} />`}
      <footer>${badge("neutral", state === "stopped" ? "Stopped" : "Not saved")}</footer>
    </div>`
    }
    ${
      error &&
      !alerted &&
      html`<div class="message">
      <details>
        <summary>${badge("bad", "No answer")}</summary>
        <div class="stack">${failure(error)}${timelineLink(error.request)}</div>
      </details>
    </div>`
    }
  `;
}

/** @param {Message} message */
function answer({ text, reasoning, model, fallback, note, request }) {
  return html`<article class="message" aria-label="Answer">
    ${foldedReasoning(reasoning)}
    <${Markdown} text=${text} />
    <footer>
      <div class="row">
        ${byline(model, fallback)}${timelineLink(request)}<${CopyButton} text=${text} label="Copy answer" />
      </div>
      ${note && html`<p class="muted">${note}</p>`}
    </footer>
  </article>`;
}

/** @param {Message} message */
function notice({ command, text }) {
  return html`<div class="message notice ${command?.startsWith("/new") ? "divider" : ""}">
    ${command && html`<strong class="verbatim">${command}</strong>`}
    <p class="verbatim">${prose(text)}</p>
  </div>`;
}

/** @param {{turn: Turn}} props */
function RunningTurn({ turn }) {
  const seconds = (useNow() - Date.parse(turn.since)) / 1000;
  const waited = turn.phase === "asking" ? `thinking for ${span(seconds)}` : span(seconds);
  return html`<article class="message" aria-label="Answer in progress">
    ${
      turn.failures.length > 0 &&
      html`<ol class="attempts small muted">
        ${turn.failures.map((text) => html`<li>${dot("bad")}<span>${text}</span></li>`)}
      </ol>`
    }
    <div class="message" aria-live="off">
      ${foldedReasoning(turn.reasoning)}
      ${turn.text && html`<${Markdown} text=${turn.text} />`}
    </div>
    ${
      turn.text
        ? html`<footer class="row">${dot("busy")}${byline(turn.model, turn.fallback)}</footer>`
        : html`<p class="progress">
          ${dot("busy")}
          <span>${turn.status}${seconds >= 2 && html`<span class="figure" aria-live="off"> · ${waited}</span>`}</span>
        </p>`
    }
  </article>`;
}

/** @param {TurnError} error */
function failure({ message, attempts }) {
  return html`
    <p>${prose(message)}</p>
    ${
      attempts.length > 0 &&
      html`<ol class="attempts">
      ${attempts.map(
        (attempt, index) => html`<li>
          ${dot(attempt.skipped ? "neutral" : "bad")}<span>${attempt.summary}</span>
          ${!repeats(attempt, attempts[index + 1]) && quote(attempt.message)}
        </li>`,
      )}
    </ol>`
    }
  `;
}

/**
 * A model that is asked three times mostly says the same thing three times.
 * @param {{model: string, message: string | null}} attempt
 * @param {{model: string, message: string | null}} [next]
 */
const repeats = (attempt, next) => attempt.model === next?.model && attempt.message === next.message;

/** @param {string | null} reasoning */
function foldedReasoning(reasoning) {
  return reasoning && html`<details><summary>Reasoning</summary><p class="muted verbatim">${reasoning}</p></details>`;
}

/**
 * @param {string | null} model
 * @param {boolean} fallback
 */
const byline = (model, fallback) => [model && modelName(model), fallback && badge("warn", "fallback")];

/** @param {string | null} request */
const timelineLink = (request) =>
  request && html`<a class="timeline-link" href=${href("requests", request)}>Timeline</a>`;
