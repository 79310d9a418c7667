// The frame around the tabs.

/** @import { Status } from "./lib/types.js" */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Chat } from "./chat/chat.js";
import { DemoPanel } from "./demo.js";
import { token } from "./lib/api.js";
import { connect, link } from "./lib/events.js";
import { useResource } from "./lib/hooks.js";
import { html } from "./lib/html.js";
import { icon } from "./lib/icon.js";
import { go, route } from "./lib/route.js";
import { remembered, useStore } from "./lib/store.js";
import { Toast } from "./lib/toast.js";
import { dot, IconButton } from "./lib/widgets.js";
import { ModelsTab } from "./models/models.js";
import { RequestsTab } from "./requests/requests.js";

const CHAT = { id: "chat", label: "Chat", Panel: Chat };
const TABS = [
  CHAT,
  { id: "models", label: "Models", Panel: ModelsTab },
  { id: "requests", label: "Requests", Panel: RequestsTab },
];

/** Empty follows the system. */
const theme = remembered("theme");
theme.watch((name) => (document.documentElement.dataset.theme = name));

function switchTheme() {
  const [system, other] = matchMedia("(prefers-color-scheme: dark)").matches ? ["dark", "light"] : ["light", "dark"];
  theme.set((theme.value || system) === system ? other : "");
}

export const brand = html`<span class="brand">
  <img src=${import.meta.resolve("./logo.svg")} alt="" width="24" height="24" /><span>pinchhit</span>
</span>`;

export function Shell() {
  useLayoutEffect(connect, []);
  const place = useStore(route);
  /** @type {{data?: Status}} */
  const { data: status } = useResource("status", ["cooldown_entered", "cooldown_left", "config", "request"], 5000);
  const [demoOpen, setDemoOpen] = useState(() => matchMedia("(width >= 68rem)").matches);
  const tab = TABS.find(({ id }) => id === place.tab) ?? CHAT;
  useLayoutEffect(() => void (document.title = `${tab.label} · pinchhit`), [tab]);

  return html`
    <header class="top">
      ${brand}
      <${Tabs} current=${tab.id} item=${place.id} cooling=${status?.cooldowns.length} />
      <${LinkState} />
      ${
        status?.demo &&
        html`<button class="quiet" aria-expanded=${demoOpen} onClick=${() => setDemoOpen(!demoOpen)}>
        ${icon("bolt")}<span class="wide-only">Simulator</span>
      </button>`
      }
      <${IconButton} name="theme" label="Switch theme" onClick=${switchTheme} />
      <${IconButton} name="lock" label="Forget the token" onClick=${() => token.set("")} />
    </header>
    <${Banners} status=${status} />
    <div class="workspace">
      <main>
        <div id="panel" role="tabpanel" aria-labelledby="tab-${tab.id}">
          <${tab.Panel} id=${place.id} status=${status} />
        </div>
      </main>
      ${status?.demo && demoOpen && html`<${DemoPanel} onClose=${() => setDemoOpen(false)} />`}
    </div>
    <${Toast} />
  `;
}

/** @param {{current: string, item: string, cooling?: number}} props */
function Tabs({ current, item, cooling = 0 }) {
  // Coming back to a tab finds the same session or request open.
  const lastItems = useRef(new Map()).current;
  lastItems.set(current, item);
  /** @param {string} id */
  const open = (id) => go(id, lastItems.get(id));

  /** @param {KeyboardEvent} event */
  function move(event) {
    const index = TABS.findIndex(({ id }) => id === current);
    const target = { ArrowLeft: index - 1, ArrowRight: (index + 1) % TABS.length, Home: 0, End: -1 }[event.key];
    const tab = target !== undefined && TABS.at(target);
    if (!tab) return;
    event.preventDefault();
    open(tab.id);
    document.getElementById(`tab-${tab.id}`)?.focus();
  }

  return html`<div class="tabs" role="tablist" onKeyDown=${move}>
    ${TABS.map(
      ({ id, label }) => html`<button
        id="tab-${id}" role="tab" aria-selected=${id === current} aria-controls="panel"
        tabindex=${id === current ? 0 : -1} onClick=${() => open(id)}
      >
        ${label}
        ${id === "models" && cooling > 0 && html`<span class="badge warn" aria-hidden="true" data-count=${cooling} />`}
      </button>`,
    )}
  </div>`;
}

function LinkState() {
  const [tone, text] = /** @type {const} */ ({
    connecting: ["neutral", "Connecting"],
    live: ["good", "Live"],
    lost: ["bad", "Offline"],
  })[useStore(link)];
  return html`<span class="link-state push">${dot(tone)}${text}</span>`;
}

/** @param {{status?: Status}} props */
function Banners({ status }) {
  const lost = useStore(link) === "lost";
  return html`<div class="banners" role="status">
    ${
      lost &&
      html`<p class="banner callout warn">
      <strong>The gateway is not answering.</strong> This page catches up when it is back. To start it, run${" "}
      <code>pinchhit gateway start</code>.
    </p>`
    }
    ${
      status?.configError &&
      html`<div class="banner callout bad">
      <strong>The configuration file is broken.</strong> The last valid one is in use until you fix it.
      <pre>${status.configError}</pre>
    </div>`
    }
    ${
      status?.storageError &&
      html`<div class="banner callout warn">
      <strong>Requests are served, but not all is being recorded.</strong>
      <pre>${status.storageError}</pre>
    </div>`
    }
  </div>`;
}
