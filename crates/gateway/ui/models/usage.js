// Money, clients and the cluster.

/** @import { ClientUsage, Cluster, Status } from "../lib/types.js" */
import { compact, count, money } from "../lib/format.js";
import { html } from "../lib/html.js";
import { badge, dot } from "../lib/widgets.js";

/** @param {Status} status */
export function usage({ spend, clients }) {
  /**
   * @param {string} label
   * @param {number} usd
   */
  const total = (label, usd) => html`<div><dt>${label}</dt><dd class="figure">${money(usd)}</dd></div>`;
  return html`
    <section class="stack" aria-label="Spend today">
      <h2>Spend today</h2>
      <dl class="totals card">
        ${total("Primaries", spend.primaryUsd)}${total("Fallbacks", spend.fallbackUsd)}
        ${total("Total", spend.primaryUsd + spend.fallbackUsd)}
      </dl>
      <p class="small muted">
        Estimates for the UTC day.
        ${
          spend.unpricedAttempts > 0 &&
          ` They leave out ${count(spend.unpricedAttempts, "attempt")} on models with no known price.`
        }
      </p>
    </section>
    ${
      clients.length > 0 &&
      html`<section class="stack">
      <h2>Clients today</h2>
      <table class="grid clients" role="table" aria-label="Clients today">
        <thead>
          <tr role="row"><th>Client</th><th>Requests</th><th>Tokens in / out</th><th>Rate limit</th><th>Spend</th></tr>
        </thead>
        <tbody>${clients.map(clientRow)}</tbody>
      </table>
    </section>`
    }
  `;
}

/** @param {ClientUsage} client */
function clientRow(client) {
  const { id, requests, refused, inputTokens, outputTokens, usd, unpricedAttempts, dailyUsd, requestsPerMinute } =
    client;
  return html`<tr key=${id} role="row">
    <td class="name"><strong>${id}</strong></td>
    <td class="figure" data-label="Requests">
      ${requests.toLocaleString("en")}${refused > 0 && html` ${badge("warn", `${refused} refused`)}`}
    </td>
    <td class="figure" data-label="Tokens in / out">${compact(inputTokens)} / ${compact(outputTokens)}</td>
    <td class="figure" data-label="Rate limit">${requestsPerMinute ? `${requestsPerMinute} a minute` : "none"}</td>
    <td class="figure" data-label="Spend">
      ${money(usd)}
      ${
        dailyUsd !== null &&
        html`<span class="muted"> of ${money(dailyUsd)}</span>
        <meter aria-label="Budget used by ${id}" value=${usd} max=${dailyUsd} high=${dailyUsd * 0.8} optimum="0" />`
      }
      ${unpricedAttempts > 0 && html`<p class="small muted">and ${count(unpricedAttempts, "unpriced attempt")}</p>`}
    </td>
  </tr>`;
}

/** @param {Cluster | null} cluster */
export function clusterState(cluster) {
  if (!cluster) return null;
  const address = html`<code>${cluster.address}</code>`;
  if (cluster.connected) {
    return html`<p class="row card">
      ${dot("good")}<span><strong>Cluster.</strong> Cooldowns, resets and spend are shared through ${address}.</span>
    </p>`;
  }
  return html`<div class="callout warn">
    <h3>This replica is carrying on alone</h3>
    <p>The cluster's store at ${address} is out of reach. The replicas converge when it is back.</p>
    <p class="quote">${cluster.error}</p>
  </div>`;
}
