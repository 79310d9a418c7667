/** @import { Cooldown, Model, ModelState, ResetDone, Scope } from "../lib/types.js" */
/** @import { Tone } from "../lib/widgets.js" */
import { call } from "../lib/api.js";
import { compact, count, words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { href } from "../lib/route.js";
import { act, announce } from "../lib/toast.js";
import { badge, Countdown, modelName, quote } from "../lib/widgets.js";
import { firstTokenChart, successChart } from "./charts.js";

/** @type {Record<ModelState, Tone>} */
export const STATE_TONES = { ready: "good", cooling: "warn", probing: "busy" };

/** @type {Record<Scope, string>} */
const SCOPES = {
  model: "this model",
  key_on_model: "a key on this model",
  key: "a key on all its models",
  provider: "the whole provider",
};

/** With `cooldownScope: "session"` a model can have one for every session. */
const MOST_PARTIAL_COOLDOWNS = 3;

/** @param {string[]} targets none means all */
export function reset(targets) {
  act(async () => {
    /** @type {ResetDone} */
    const { summary } = await call("POST", "cooldowns/reset", { body: { targets } });
    announce(summary);
  });
}

/** @param {{models: Model[], cooldowns: Cooldown[]}} props */
export function ModelTable({ models, cooldowns }) {
  /** @param {Model} model */
  const own = (model) => cooldowns.filter(({ target }) => target === model.ref || target === model.provider);
  return html`<table class="grid health" role="table" aria-label="Health">
    <thead>
      <tr role="row">
        <th>Model</th><th>State</th><th>Time left</th><th>Last error</th>
        <th>Success, 1 h</th><th>First token, 1 h</th><th><span class="unseen">Action</span></th>
      </tr>
    </thead>
    <tbody>${models.map((model) => row(model, own(model)))}</tbody>
  </table>`;
}

/**
 * @param {Model} model
 * @param {Cooldown[]} cooldowns
 */
function row(model, cooldowns) {
  const { ref, state, reason, scope, cooldownUntil, contextWindow, keys } = model;
  const facts = [contextWindow && `${compact(contextWindow)} tokens`, keys > 1 && count(keys, "key")];
  const cause = cooldowns.find((cooldown) => cooldown.reason === reason);
  return html`<tr key=${ref} role="row">
    <td class="name">${modelName(ref)}<p class="small muted">${facts.filter(Boolean).join(" · ")}</p></td>
    <td class="state">
      ${badge(STATE_TONES[state], state)}${" "}
      ${
        state === "ready"
          ? partialCooldowns(cooldowns)
          : html`<p class="small">
            ${
              reason &&
              (cause?.request
                ? html`<a href=${href("requests", cause.request)} title=${cause.rule}>${words(reason)}</a>`
                : words(reason))
            }
            ${scope && html`<span class="muted"> · ${SCOPES[scope]}</span>`}
          </p>`
      }
      ${model.silence && badge("warn", "overdue")}
    </td>
    <td class="left" data-label="Time left">
      ${state === "cooling" && cooldownUntil ? html`<${Countdown} until=${cooldownUntil} />` : null}
    </td>
    <td class="error" data-label="Last error">${quote(model.silence ?? model.lastError)}</td>
    <td class="chart" data-label="Success, 1 h">${successChart(model.series)}</td>
    <td class="chart" data-label="First token, 1 h">${firstTokenChart(model.series)}</td>
    <td class="action">
      <button class=${cooldowns.length ? "primary" : "quiet"} onClick=${() => reset([ref])}>Reset</button>
    </td>
  </tr>`;
}

/**
 * Cooldowns that leave the model ready, because they hold for one of its keys, one session or one client.
 * @param {Cooldown[]} cooldowns
 */
function partialCooldowns(cooldowns) {
  const cooling = cooldowns.filter(({ state }) => state === "cooling");
  const unlisted = cooling.length - MOST_PARTIAL_COOLDOWNS;
  return html`
    ${cooling.slice(0, MOST_PARTIAL_COOLDOWNS).map(
      ({ sessionOnly, client, key, reason, cooldownUntil }) => html`<p class="small muted">
        ${sessionOnly ? "One session" : (client ?? `Key ${key}`)}: ${words(reason)},${" "}
        <${Countdown} until=${cooldownUntil} /> left
      </p>`,
    )}
    ${unlisted > 0 && html`<p class="small muted">and ${unlisted} more</p>`}
  `;
}
