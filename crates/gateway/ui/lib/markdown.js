// Markdown becomes elements straight from its tokens. No HTML is ever parsed, so a model cannot inject any.

/** @import { MarkedToken, Token, Tokens } from "marked" */
/** @import { ComponentChildren } from "preact" */
import { lexer } from "marked";
import { h } from "preact";
import { useMemo } from "preact/hooks";
import { html } from "./html.js";
import { CopyButton } from "./widgets.js";

/** Longer texts are shown as they are, since parsing them would freeze the page. */
const LONGEST_PARSED = 100_000;

const ENTITIES = new Map(
  Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0", mdash: "—", ndash: "–" }),
);

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(
    () => html`<div class="markdown">${parse(text) ?? html`<p class="verbatim">${text}</p>`}</div>`,
    [text],
  );
}

/** @param {string} text */
function parse(text) {
  if (text.length > LONGEST_PARSED) return null;
  try {
    return elements(lexer(text, { gfm: true, breaks: true }), 0);
  } catch {
    // Thousands of nested quotes or lists overflow the lexer's stack.
    return null;
  }
}

/**
 * @param {Token[]} tokens
 * @param {number} depth
 * @returns {ComponentChildren[]}
 */
function elements(tokens, depth) {
  return tokens.map((token) => (depth > 24 ? token.raw : element(/** @type {MarkedToken} */ (token), depth + 1)));
}

/**
 * @param {MarkedToken} token
 * @param {number} depth
 * @returns {ComponentChildren}
 */
function element(token, depth) {
  /** @param {{tokens: Token[]}} parent */
  const inside = (parent) => elements(parent.tokens, depth);
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? elements(token.tokens, depth) : decode(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return h("p", null, inside(token));
    case "heading":
      return h(`h${token.depth}`, null, inside(token));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, inside(token));
    case "br":
    case "hr":
      return h(token.type, null);
    case "codespan":
      return h("code", null, token.text);
    case "code":
      return codeBlock(token);
    case "list":
      return h(
        token.ordered ? "ol" : "ul",
        token.ordered ? { start: Number(token.start) } : null,
        elements(token.items, depth),
      );
    case "list_item":
      return h("li", null, inside(token));
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token, inside);
    case "link":
      return link(token.href, inside(token));
    case "image":
      // Loading it would hand its URL, and whatever the model put there, to another site.
      return link(token.href, `Image: ${token.text || token.href}`);
    case "html":
      if (/^<br\s*\/?>$/i.test(token.raw)) return h("br", null);
      return token.block ? html`<p class="verbatim">${token.raw.trimEnd()}</p>` : token.raw;
  }
}

/** @param {string} text */
const decode = (text) => text.replace(/&(\w+);/g, (entity, name) => ENTITIES.get(name) ?? entity);

/**
 * @param {string} address
 * @param {ComponentChildren} label
 */
function link(address, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(address)) return label;
  const href = decode(address);
  return html`<a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${label}</a>`;
}

/** @param {Tokens.Code} token */
function codeBlock({ lang, text }) {
  return html`<div class="code">
    <div><span class="clip">${lang}</span><${CopyButton} text=${text} label="Copy code" /></div>
    <pre><code>${text}</code></pre>
  </div>`;
}

/**
 * @param {Tokens.Table} token
 * @param {(cell: Tokens.TableCell) => ComponentChildren} inside
 */
function table({ header, rows }, inside) {
  /** @param {Tokens.TableCell[]} cells */
  const row = (cells) => html`<tr>
    ${cells.map((cell) => html`<${cell.header ? "th" : "td"} style=${{ textAlign: cell.align }}>${inside(cell)}<//>`)}
  </tr>`;
  return html`<table><thead>${row(header)}</thead><tbody>${rows.map(row)}</tbody></table>`;
}
