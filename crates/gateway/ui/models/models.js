// The Models tab: who serves each chain, each model's health, and what it all costs.

/** @import { Agent, Models, ModelState, Skipped, Status } from "../lib/types.js" */
import { count, money, span } from "../lib/format.js";
import { useResource } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { badge, dot, Empty, modelName, pending, prose } from "../lib/widgets.js";
import { ModelTable, reset, STATE_TONES } from "./model-table.js";
import { clusterState, usage } from "./usage.js";

/** @param {{status?: Status}} props */
export function ModelsTab({ status }) {
  /** @type {{data?: Models, error?: string}} */
  const { data, error } = useResource("models", ["cooldown_entered", "cooldown_left", "config", "request"], 5000);
  if (!status || !data) return pending(error);

  return html`<div class="report">
    <header class="row">
      <div>
        <h1>Models</h1>
        <p class="muted">${headline(status)}</p>
      </div>
      ${status.cooldowns.length > 0 && html`<button onClick=${() => reset([])}>Lift all cooldowns</button>`}
    </header>
    ${status.skipped.length > 0 && skipped(status.skipped)}
    ${
      data.models.length === 0
        ? html`<${Empty} name="bolt" title="No model is set up">
          <p>Run <code>pinchhit init</code>. It finds your keys and local servers, and proposes a chain.</p>
        <//>`
        : html`
          <${ModelTable} models=${data.models} cooldowns=${status.cooldowns} />
          <section class="stack" aria-label="Chains">
            <h2>Chains</h2>
            <div class="chains">${status.agents.map(chain)}</div>
          </section>
          ${usage(status)}
        `
    }
    ${clusterState(status.cluster)}
    <footer class="muted small">pinchhit ${status.version} · up for ${span(status.uptimeSeconds)}</footer>
  </div>`;
}

/** @param {Status} status */
function headline({ agents, cooldowns }) {
  const stranded = agents.filter(({ serving }) => !serving).length;
  if (stranded) return `${count(stranded, "chain")} with no model ready.`;
  const diverted = agents.filter(({ onFallback }) => onFallback).length;
  if (diverted) return `${count(diverted, "chain")} on a fallback. A primary returns by itself once it answers again.`;
  if (cooldowns.length)
    return `${count(cooldowns.length, "cooldown")}. A cooling model is still tried when all others fail.`;
  return "Nothing is cooling down.";
}

/** @param {Skipped[]} models */
function skipped(models) {
  return html`<section class="callout warn stack">
    <h3>Left out of the chains</h3>
    <ul class="attempts">
      ${models.map(
        ({ ref, why, remedy }) => html`<li>
          ${dot("warn")}<span>${modelName(ref)}: ${prose(why)}</span>
          <p class="quote">${prose(remedy)}</p>
        </li>`,
      )}
    </ul>
  </section>`;
}

/** @param {Agent} agent */
function chain(agent) {
  /** @param {{ref: string, state: ModelState}} link */
  const entry = ({ ref, state }) => html`<li class=${ref === agent.serving ? "serving" : null}>
    ${dot(STATE_TONES[state])}${modelName(ref)}
    <span class="push small muted">${ref === agent.serving ? "serving" : state !== "ready" && state}</span>
  </li>`;
  return html`<article key=${agent.name} class="card stack" aria-label=${agent.name}>
    <div class="row"><h3>${agent.name}</h3><span class="push">${standing(agent)}</span></div>
    <ol>${agent.chain.map(entry)}</ol>
    ${budget(agent)}
  </article>`;
}

/** @param {Agent} agent */
function standing({ chain: links, serving, onFallback }) {
  if (!links.length) return badge("bad", "no usable model");
  if (!serving) return badge("bad", links.some(({ state }) => state === "ready") ? "over budget" : "all cooling");
  if (onFallback) return badge("warn", "on a fallback");
  return links.length > 1 ? badge("good", "on its primary") : badge("neutral", "no fallback");
}

/** @param {Agent} agent */
function budget({ spend, fallbackBudgetUsd: limit, fallbackBudgetSpentUsd: spent }) {
  if (limit === null && spend.fallbackUsd === 0) return null;
  const amount = limit === null ? money(spend.fallbackUsd) : `${money(spent)} of ${money(limit)}`;
  return html`<p class="small muted">Fallbacks today: ${amount}</p>`;
}
