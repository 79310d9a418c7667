/** @import { Agent, SessionSettings } from "../lib/types.js" */
import { html } from "../lib/html.js";
import { withValue } from "../lib/widgets.js";

/**
 * Chooses an agent's whole chain, or one model as `/model` does.
 * @param {{agents: Agent[], agent: string, model?: string | null, onChoose: (settings: SessionSettings) => void}} props
 */
export function ModelPicker({ agents, agent, model, onChoose }) {
  const states = new Map(agents.flatMap(({ chain }) => chain.map(({ ref, state }) => [ref, state])));
  // `/model` also takes refs that are in no chain.
  if (model && !states.has(model)) states.set(model, "ready");
  const choose = withValue((value) =>
    onChoose(states.has(value) ? { agent, model: value } : { agent: value, model: "" }),
  );

  return html`<select aria-label="Model" value=${model || agent} onChange=${choose}>
    <optgroup label="Follow a chain">
      ${agents.map(({ name, serving }) => html`<option value=${name}>${name}${serving && ` · ${serving}`}</option>`)}
    </optgroup>
    <optgroup label="Start with one model">
      ${[...states].map(
        ([ref, state]) => html`<option value=${ref}>${ref}${state === "cooling" && " (cooling)"}</option>`,
      )}
    </optgroup>
  </select>`;
}
