// The Requests tab: a searchable list beside one request's timeline.

/** @import { Request, Requests } from "../lib/types.js" */
import { useState } from "preact/hooks";
import { query } from "../lib/api.js";
import { duration, moment, money, words } from "../lib/format.js";
import { useResource, useSettled } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { go, href } from "../lib/route.js";
import { badge, dot, Empty, modelName, pending, withValue } from "../lib/widgets.js";
import { attemptTone, outcomeBadge, RequestDetail } from "./detail.js";

const FILTERS = [
  { label: "All outcomes" },
  { label: "Used a fallback", word: "fallback" },
  { label: "Failed", outcome: "failed" },
  { label: "Answered", outcome: "answered" },
  { label: "Cancelled", outcome: "cancelled" },
];

/** @param {{id: string}} props */
export function RequestsTab({ id }) {
  const [search, setSearch] = useState("");
  const [filter, setFilter] = useState("0");
  const { word = "", outcome } = FILTERS[Number(filter)] ?? {};
  const q = `${useSettled(search)} ${word}`.trim();
  const pages = usePages(`${outcome} ${q}`);
  /** @type {{data?: Requests, error?: string}} */
  const { data, error } = useResource(
    `requests${query({ q, outcome, before: pages.before })}`,
    pages.before ? [] : ["request", "more_requests"],
  );

  function list() {
    if (!data) return pending(error);
    if (data.requests.length) return table(data.requests, id);
    if (!q && !outcome) return noRequestsYet();
    return html`<${Empty} name="search" title=${data.next ? "No match among the latest" : "No request matches"}>
      <p>A search looks at ids, agents, clients, models, reasons, statuses and errors. Prompts are never stored.</p>
    <//>`;
  }

  return html`<div class="split ${id ? "detailed" : ""}">
    <div class="report">
      <header class="row">
        <div><h1>Requests</h1><p class="muted">Every call through the gateway, with each attempt that it took.</p></div>
      </header>
      <div class="stack">
        <div class="row filters" role="search">
          <input
            type="search" aria-label="Search requests" placeholder="Model, error, client or id"
            value=${search} onInput=${withValue(setSearch)}
          />
          <select aria-label="Outcome" value=${filter} onChange=${withValue(setFilter)}>
            ${FILTERS.map(({ label }, index) => html`<option value=${index}>${label}</option>`)}
          </select>
        </div>
        ${data && error && html`<p class="callout warn">${error}</p>`}
        ${list()}
        <div class="row">
          ${pages.before && html`<button onClick=${pages.back}>Newer</button>`}
          ${data?.next && html`<button class="push" onClick=${() => pages.on(data.next ?? "")}>Older</button>`}
        </div>
      </div>
    </div>
    ${id && html`<${RequestDetail} key=${id} id=${id} />`}
  </div>`;
}

/**
 * The cursors that led to the current page. A new search starts again from the latest.
 * @param {string} search
 */
function usePages(search) {
  const [trail, setTrail] = useState({ search, cursors: /** @type {string[]} */ ([]) });
  const cursors = trail.search === search ? trail.cursors : [];
  return {
    before: cursors.at(-1),
    on: (/** @type {string} */ cursor) => setTrail({ search, cursors: [...cursors, cursor] }),
    back: () => setTrail({ search, cursors: cursors.slice(0, -1) }),
  };
}

function noRequestsYet() {
  return html`<${Empty} name="list" title="No requests yet">
    <p>
      Write something in <a href=${href("chat")}>Chat</a>, run <code>pinchhit connect</code> for your client, or point
      an SDK at <code>${new URL("v1", location.href).href}</code> with the model <code>main</code>.
    </p>
  <//>`;
}

/**
 * @param {Request[]} requests
 * @param {string} current
 */
function table(requests, current) {
  /** @param {Request} request */
  const row = (request) => html`<tr
    key=${request.id} role="row" class=${request.id === current ? "current" : null}
    onClick=${() => go("requests", request.id)}
  >
    <td class="when figure"><a href=${href("requests", request.id)}>${moment(request.startedAt)}</a></td>
    <td class="outcome">${request.rehearsal ? badge("neutral", request.operation === "canary" ? "canary" : "rehearsal") : outcomeBadge(request)}</td>
    <td class="name">${request.model && modelName(request.model)}</td>
    <td class="tries">${attempts(request)}</td>
    <td class="agent">${request.agent}<span class="muted">${caller(request)}</span></td>
    <td class="took figure">${duration(request.ms)}</td>
    <td class="cost figure">${request.costUsd ? money(request.costUsd) : null}</td>
  </tr>`;
  return html`<table class="grid log" role="table" aria-label="Requests">
    <thead>
      <tr role="row">
        <th>Time</th><th>Outcome</th><th>Answered by</th><th class="tries">Attempts</th><th class="agent">Agent</th>
        <th class="took">Took</th><th class="cost">Cost</th>
      </tr>
    </thead>
    <tbody>${requests.map(row)}</tbody>
  </table>`;
}

/** @param {Request} request */
function attempts(request) {
  const reasons = new Set(request.attempts.flatMap(({ reason }) => (reason ? [words(reason)] : [])));
  return html`
    <span class="dots" role="img" aria-label="Attempts: ${request.attempts.length}">
      ${request.attempts.map((attempt) => dot(attemptTone(attempt)))}
    </span>
    <span class="small muted">${[...reasons].join(", ")}</span>
  `;
}

/** @param {Request} request */
function caller({ client, session }) {
  const name = client ?? (session && "chat");
  return name && ` · ${name}`;
}
