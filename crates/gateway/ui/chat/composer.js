// Where messages are written. Nothing here is ever disabled: a message sent during a turn waits in the gateway's queue.

/** @import { Commands } from "../lib/types.js" */
/** @import { Destination } from "./outbox.js" */
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useResource } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { icon } from "../lib/icon.js";
import { remembered, useStore } from "../lib/store.js";
import { prose, withValue } from "../lib/widgets.js";
import { completions } from "./completions.js";
import { discard, newKey, send, useUnsent } from "./outbox.js";

export const focusComposer = () => document.getElementById("message")?.focus();

/**
 * @param {{id: string, running: boolean, destination: Destination, onStop: () => void,
 *   children: import("preact").ComponentChildren}} props
 */
export function Composer({ id, running, destination, onStop, children }) {
  const saved = useMemo(() => remembered("draft"), []);
  const draft = useStore(saved);
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  const unsent = useUnsent();
  const menu = useCompletionMenu(draft, (text) => saved.set(text));

  useLayoutEffect(() => {
    // Not while the user is on their way through the tabs or the list, nor where it would raise a keyboard.
    if (document.activeElement === document.body && matchMedia("(pointer: fine)").matches) focusComposer();
  }, [id]);
  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.style.height = "auto";
    if (draft) field.current.style.height = `${field.current.scrollHeight}px`;
  }, [draft]);

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    focusComposer();
    const text = saved.value;
    if (!text.trim()) return;
    saved.set("");
    send({ ...destination, text, key: newKey() });
  }

  function stop() {
    onStop();
    focusComposer();
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (event.isComposing) return;
    if (menu.handle(event)) event.preventDefault();
    else if (event.key === "Enter" && !event.shiftKey) submit(event);
    else if (event.key === "Escape" && running) stop();
  }

  return html`
    ${unsent.map(
      (outgoing) => html`<div key=${outgoing.key} class="unsent callout bad row" role="alert">
        <div>
          <p><strong>Not sent.</strong> ${outgoing.error}</p>
          <p class="quote">${outgoing.text}</p>
        </div>
        <button class="quiet" onClick=${() => discard(outgoing)}>Discard</button>
        <button onClick=${() => send(outgoing)}>${icon("retry")}Retry</button>
      </div>`,
    )}
    <form class="composer" onSubmit=${submit}>
      ${menu.list}
      <textarea
        id="message" ref=${field} rows="1" aria-label="Message" enterkeyhint="send" ...${menu.attributes}
        placeholder=${running ? "Write on: it is queued until this turn ends" : "Write a message, or / for commands"}
        value=${draft} onInput=${withValue((text) => saved.set(text))} onKeyDown=${onKeyDown}
      />
      <div class="controls">
        ${children}
        ${running && html`<button type="button" onClick=${stop}>${icon("stop")}Stop</button>`}
        <button class="primary">${icon("send")}Send</button>
      </div>
    </form>
  `;
}

/**
 * @param {string} draft
 * @param {(text: string) => void} setDraft
 */
function useCompletionMenu(draft, setDraft) {
  /** @type {{data?: Commands}} */
  const { data } = useResource("commands", ["config"]);
  // Both hold for one draft only: typing brings the menu back, at its top.
  const [cursor, setCursor] = useState({ draft, index: 0 });
  const [dismissed, setDismissed] = useState("");
  const options = draft === dismissed ? [] : completions(draft, data?.commands ?? []);
  // After "/reset-cooldown " Enter means all providers, so nothing is chosen until an arrow key says so.
  const index = cursor.draft === draft ? cursor.index : draft.endsWith(" ") ? -1 : 0;
  const chosen = options[index];
  useLayoutEffect(() => document.getElementById(`completion-${index}`)?.scrollIntoView({ block: "nearest" }), [index]);

  /**
   * Whether the menu used the key.
   * @param {KeyboardEvent} event
   */
  function handle({ key, shiftKey }) {
    const [first] = options;
    if (!first || shiftKey) return false;
    if (key === "ArrowDown") setCursor({ draft, index: (index + 1) % options.length });
    else if (key === "ArrowUp") setCursor({ draft, index: (index > 0 ? index : options.length) - 1 });
    else if (key === "Escape") setDismissed(draft);
    else if (key === "Tab" || (key === "Enter" && chosen)) setDraft((chosen ?? first).text);
    else return false;
    return true;
  }

  const list =
    options.length > 0 &&
    html`<ul
      id="completions" class="completions card" role="listbox" aria-label="Completions"
      onMouseDown=${(/** @type {MouseEvent} */ event) => event.preventDefault()}
    >
      ${options.map(
        ({ text, label, hint }, place) => html`<li
          id="completion-${place}" role="option" aria-selected=${place === index} onClick=${() => setDraft(text)}
        >
          <strong>${label}</strong><span class="muted small clip">${prose(hint)}</span>
        </li>`,
      )}
    </ul>`;
  const attributes = {
    "aria-autocomplete": "list",
    "aria-controls": list ? "completions" : undefined,
    "aria-activedescendant": chosen && `completion-${index}`,
  };
  return { list, attributes, handle };
}
