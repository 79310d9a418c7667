import { useEffect } from "preact/hooks";
import { messageOf } from "./api.js";
import { html } from "./html.js";
import { Store, useStore } from "./store.js";
import { IconButton } from "./widgets.js";

const toast = new Store(/** @type {{text: string, tone: "good" | "bad"} | null} */ (null));

/** @param {string} text */
export const announce = (text) => toast.set({ text, tone: "good" });

/**
 * Runs what the user asked for, and tells them if it fails.
 * @param {() => Promise<unknown>} action
 */
export function act(action) {
  action().catch((error) => toast.set({ text: messageOf(error), tone: "bad" }));
}

export function Toast() {
  const shown = useStore(toast);
  useEffect(() => {
    const timer = setTimeout(() => toast.set(null), shown?.tone === "bad" ? 12_000 : 4000);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`<div role="status">
    ${
      shown &&
      html`<div class="toast callout ${shown.tone}">
      ${shown.text}<${IconButton} name="close" label="Dismiss" onClick=${() => toast.set(null)} />
    </div>`
    }
  </div>`;
}
