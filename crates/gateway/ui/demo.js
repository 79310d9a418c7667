// The panel that breaks and heals the simulated providers of `pinchhit demo`.

/** @import { Demo, DemoModel, Fault, Story, StoryStarted } from "./lib/types.js" */
import { call } from "./lib/api.js";
import { useResource } from "./lib/hooks.js";
import { html } from "./lib/html.js";
import { icon } from "./lib/icon.js";
import { go } from "./lib/route.js";
import { act } from "./lib/toast.js";
import { dot, IconButton, modelName, withValue } from "./lib/widgets.js";

/** @type {Record<Fault, string>} */
const FAULTS = {
  overload: "Overloaded",
  rate_limit: "Rate-limited",
  bad_key: "Bad key",
  silence: "Silent",
  stall: "Stalls in mid-answer",
  cut: "Cut in mid-answer",
};

/** @param {{target?: string, fault?: string}} body without a target, all models; without a fault, healthy */
const setFault = (body) => act(() => call("POST", "demo/faults", { body }));

/** @param {{onClose: () => void}} props */
export function DemoPanel({ onClose }) {
  /** @type {{data?: Demo}} */
  const { data: demo } = useResource("demo", ["demo"]);

  /** @param {Story} story */
  async function replay(story) {
    /** @type {StoryStarted} */
    const { session } = await call("POST", `demo/stories/${story.id}`);
    go("chat", session);
    const coversTheChat = matchMedia("(width < 68rem)").matches;
    if (coversTheChat) onClose();
  }

  return html`<aside class="demo stack" aria-label="Simulator">
    <div>
      <div class="row">
        <h2>Simulator</h2>
        <${IconButton} class="push" name="close" label="Close the simulator" onClick=${onClose} />
      </div>
      <p class="muted small">The gateway is real and its providers are simulated. Break one, then chat.</p>
    </div>
    <section class="stack">
      <div class="row">
        <h3>Providers</h3>
        <button class="compact push" onClick=${() => setFault({})}>Heal all</button>
      </div>
      ${demo?.models.map(faultPicker)}
    </section>
    <section class="stack">
      <h3>Replay an outage</h3>
      ${demo?.stories.map(
        (story) => html`<div class="story card">
          <strong>${story.title}</strong>
          <button class="compact" aria-label="Replay: ${story.title}" onClick=${() => act(() => replay(story))}>
            ${icon("play")}Replay
          </button>
          <p class="muted small">${story.description}</p>
        </div>`,
      )}
    </section>
  </aside>`;
}

/** @param {DemoModel} model */
function faultPicker({ ref, fault }) {
  const choose = withValue((value) => setFault({ target: ref, fault: value || undefined }));
  return html`<label key=${ref} class=${fault && "bad"}>
    ${dot(fault ? "bad" : "good")}${modelName(ref)}
    <select aria-label="State of ${ref}" value=${fault ?? ""} onChange=${choose}>
      <option value="">Healthy</option>
      ${Object.entries(FAULTS).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
    </select>
  </label>`;
}
