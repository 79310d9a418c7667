/** @import { SessionView } from "../lib/types.js" */
import { useState } from "preact/hooks";
import { call, request, sessionPath } from "../lib/api.js";
import { html } from "../lib/html.js";
import { go } from "../lib/route.js";
import { act } from "../lib/toast.js";
import { Dialog, IconButton } from "../lib/widgets.js";
import { NEW, titleOf } from "./session-list.js";

/** @param {{view: SessionView, onChanged: () => Promise<void>}} props */
export function SessionActions({ view, onChanged }) {
  const [dialog, setDialog] = useState(/** @type {"edit" | "delete" | null} */ (null));
  const close = () => setDialog(null);
  const path = sessionPath(view.id);

  /** @param {FormData} fields */
  const save = (fields) => call("PATCH", path, { body: Object.fromEntries(fields) }).then(onChanged);
  const remove = () => request("DELETE", path).then(() => go("chat", NEW, { replace: true }));

  async function download() {
    // A plain link could not carry the token.
    const href = URL.createObjectURL(await (await request("GET", `${path}/export`)).blob());
    Object.assign(document.createElement("a"), { href, download: `${titleOf(view)}.md` }).click();
    URL.revokeObjectURL(href);
  }

  return html`
    <${IconButton} name="edit" label="Edit session" onClick=${() => setDialog("edit")} />
    <${IconButton} name="download" label="Export as Markdown" onClick=${() => act(download)} />
    <${IconButton} name="trash" label="Delete session" onClick=${() => setDialog("delete")} />
    ${
      dialog === "edit" &&
      html`<${Dialog} title="Edit session" confirm="Save" onConfirm=${save} onClose=${close}>
      <label class="field">Title<input name="title" defaultValue=${view.title} autocomplete="off" /></label>
      <label class="field">
        System prompt
        <textarea name="systemPrompt" rows="6" defaultValue=${view.systemPrompt ?? ""} placeholder="The agent's own" />
      </label>
    <//>`
    }
    ${
      dialog === "delete" &&
      html`<${Dialog} title="Delete this session?" confirm="Delete" onConfirm=${remove} onClose=${close}>
      <p class="muted verbatim">“${titleOf(view)}” and everything said in it will be gone for good.</p>
    <//>`
    }
  `;
}
