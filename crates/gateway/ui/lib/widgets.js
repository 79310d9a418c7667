/** @import { ComponentChildren } from "preact" */
/** @import { IconName } from "./icon.js" */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "./api.js";
import { span } from "./format.js";
import { useNow } from "./hooks.js";
import { html } from "./html.js";
import { icon } from "./icon.js";

/** @typedef {"good" | "warn" | "bad" | "busy" | "neutral"} Tone */

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => html`<span class="badge ${tone}">${text}</span>`;

/** @param {Tone} tone */
export const dot = (tone) => html`<span class="dot ${tone}" />`;

/**
 * A model's ref, with its provider toned down.
 * @param {string} ref
 */
export function modelName(ref) {
  const start = ref.indexOf("/") + 1;
  return html`<span class="ref"><span>${ref.slice(0, start)}</span>${ref.slice(start)}</span>`;
}

/**
 * Words of the gateway, which marks names and commands with backticks.
 * @param {string} text
 */
export const prose = (text) =>
  text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

/**
 * Words of a provider. They may be long, so they scroll.
 * @param {string | null} text
 */
export const quote = (text) => text && html`<p class="quote">${text}</p>`;

/** @param {{name: IconName, label: string, class?: string}} props and any other attributes of a button */
export function IconButton({ name, label, class: extra = "", ...attributes }) {
  return html`<button type="button" class="quiet square ${extra}" aria-label=${label} title=${label} ...${attributes}>
    ${icon(name)}
  </button>`;
}

/** @param {{name: IconName, title: string, children: ComponentChildren}} props */
export function Empty({ name, title, children }) {
  return html`<div class="empty">${icon(name)}<h2>${title}</h2>${children}</div>`;
}

/**
 * Stands in for something that is loading, or could not be loaded.
 * @param {string | undefined} error
 */
export const pending = (error) => html`<div class="empty"><p>${error}</p></div>`;

/** @param {{until: string}} props */
export function Countdown({ until }) {
  const left = Math.ceil((Date.parse(until) - useNow()) / 1000);
  return html`<time class="figure" datetime=${until}>${span(left)}</time>`;
}

/** @param {{text: string, label: string}} props */
export function CopyButton({ text, label }) {
  const [copied, setCopied] = useState(false);
  // Browsers offer the clipboard only over HTTPS and on loopback.
  if (!isSecureContext) return null;
  async function copy() {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  return html`<${IconButton} class="compact" name=${copied ? "check" : "copy"} label=${label} onClick=${copy} />`;
}

/**
 * A modal form. The browser keeps the focus inside it, and gives it back afterwards. It stays open, with all
 * that was typed, unless `onConfirm` succeeds.
 * @param {{title: string, confirm: string, onConfirm: (fields: FormData) => Promise<unknown>, onClose: () => void,
 *   children: ComponentChildren}} props
 */
export function Dialog({ title, confirm, onConfirm, onClose, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const [error, setError] = useState("");
  const close = () => dialog.current?.close();
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function submit(event) {
    event.preventDefault();
    onConfirm(new FormData(event.currentTarget)).then(close, (cause) => setError(messageOf(cause)));
  }
  return html`<dialog class="card" ref=${dialog} aria-label=${title} onClose=${onClose}>
    <form class="stack" onSubmit=${submit}>
      <h2>${title}</h2>
      ${children}
      ${error && html`<p class="callout bad" role="alert">${error}</p>`}
      <div class="row">
        <button type="button" class="push" onClick=${close}>Cancel</button>
        <button class="primary">${confirm}</button>
      </div>
    </form>
  </dialog>`;
}

/**
 * Turns a setter into the handler of a field's `input` or `change` event.
 * @param {(value: string) => void} set
 * @returns {(event: {currentTarget: {value: string}}) => void}
 */
export const withValue = (set) => (event) => set(event.currentTarget.value);
