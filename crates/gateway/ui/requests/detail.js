// One request: what it was, and a timeline of its attempts and waits.

/** @import { Attempt, Request, Step } from "../lib/types.js" */
/** @import { Tone } from "../lib/widgets.js" */
import { useLayoutEffect, useRef } from "preact/hooks";
import { duration, moment, money } from "../lib/format.js";
import { useResource } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { go, href } from "../lib/route.js";
import { badge, CopyButton, IconButton, pending, prose, quote } from "../lib/widgets.js";

/** @type {Record<Step["kind"], Tone>} */
const STEP_TONES = { answered: "good", failed: "bad", skipped: "neutral", cancelled: "neutral", wait: "neutral" };

/** @param {Request} request */
export function outcomeBadge({ outcome, fallback }) {
  if (outcome === "answered") return fallback ? badge("warn", "fallback") : badge("good", outcome);
  return badge(outcome === "failed" ? "bad" : "neutral", outcome);
}

/**
 * @param {Attempt} attempt
 * @returns {Tone}
 */
export function attemptTone({ reason, skipped }) {
  if (skipped || reason === "cancelled") return "neutral";
  return reason ? "bad" : "good";
}

/** @param {{id: string}} props */
export function RequestDetail({ id }) {
  /** @type {{data?: Request, error?: string}} */
  const { data: request, error } = useResource(`requests/${id}`, []);
  const pane = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const opener = document.activeElement;
    if (opener?.role !== "tab") pane.current?.focus();
    return () => {
      const hadFocus = pane.current?.contains(document.activeElement);
      // On a narrow screen the list is hidden until the next frame.
      if (hadFocus && opener instanceof HTMLElement) requestAnimationFrame(() => opener.focus());
    };
  }, []);
  const close = () => go("requests");

  return html`<section
    class="detail stack" aria-label="Request ${id}" tabindex="-1" ref=${pane}
    onKeyDown=${(/** @type {KeyboardEvent} */ event) => event.key === "Escape" && close()}
  >
    <div class="row">
      <h2>${id}</h2>
      <${CopyButton} text=${id} label="Copy id" />
      <${IconButton} class="push" name="close" label="Close" onClick=${close} />
    </div>
    ${
      request
        ? html`
          <p>${prose(request.summary)}</p>
          ${facts(request)}
          <h3>Timeline</h3>
          <ol class="timeline" aria-label="Timeline">${request.timeline.map((entry) => step(entry, request))}</ol>
        `
        : pending(error)
    }
  </section>`;
}

/** @param {Request} request */
function facts(request) {
  const entries = Object.entries({
    Outcome: outcomeBadge(request),
    Started: moment(request.startedAt),
    Took: duration(request.ms),
    Agent: request.agent,
    API: `${request.api}${request.streamed ? ", streamed" : ""}`,
    Cost: request.costUsd !== null && money(request.costUsd),
    Client: request.client,
    From: request.rehearsal
      ? request.operation === "canary"
        ? "pinchhit's check of a silent model"
        : "doctor or drill"
      : request.session && html`<a href=${href("chat", request.session)}>a chat</a>`,
  });
  return html`<dl class="facts">
    ${entries.map(([label, value]) => value && html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}
  </dl>`;
}

/**
 * @param {Step} entry
 * @param {Request} request
 */
function step({ kind, attempt: index, startMs, ms, text }, request) {
  const attempt = index === null ? undefined : request.attempts[index];
  /** @param {number} part */
  const share = (part) => `${Math.min(100, (100 * part) / Math.max(request.ms, 1))}%`;
  return html`<li class="${kind} ${STEP_TONES[kind]}">
    <span class="figure small muted">+${duration(startMs)}</span>
    <div>
      <p>${text}</p>
      <div class="track"><span style=${{ left: `min(${share(startMs)}, 100% - 4px)`, width: share(ms) }} /></div>
      ${
        attempt && [
          quote(attempt.message),
          html`<p class="small muted">${measures(attempt)}</p>`,
          attempt.notes.map((note) => html`<p class="small muted">${note}</p>`),
        ]
      }
    </div>
  </li>`;
}

/** @param {Attempt} attempt */
function measures({ key, inputTokens, outputTokens, tokensEstimated, costUsd }) {
  const tokens = `${inputTokens.toLocaleString("en")} tokens in, ${outputTokens.toLocaleString("en")} out`;
  return [
    key > 1 && `key ${key}`,
    inputTokens + outputTokens > 0 && `${tokensEstimated ? "about " : ""}${tokens}`,
    costUsd && money(costUsd),
  ]
    .filter(Boolean)
    .join(" · ");
}
