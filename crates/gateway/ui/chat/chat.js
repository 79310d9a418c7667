// The Chat tab: the list of sessions beside one conversation.

/** @import { Sessions, SessionSettings, Status } from "../lib/types.js" */
/** @import { VNode } from "preact" */
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { call, query, sessionPath } from "../lib/api.js";
import { useResource, useSettled } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { go, href } from "../lib/route.js";
import { act } from "../lib/toast.js";
import { Empty, IconButton, modelName, pending } from "../lib/widgets.js";
import { Composer } from "./composer.js";
import { useSession } from "./follow.js";
import { ModelPicker } from "./model-picker.js";
import { newKey } from "./outbox.js";
import { SessionActions } from "./session-actions.js";
import { NEW, SessionList, titleOf } from "./session-list.js";
import { Transcript } from "./transcript.js";

const SESSIONS_PER_PAGE = 40;

/** @param {{id: string, status?: Status}} props */
export function Chat({ id, status }) {
  const [search, setSearch] = useState("");
  const [limit, setLimit] = useState(SESSIONS_PER_PAGE);
  const [listOpen, setListOpen] = useState(false);
  /** @type {{data?: Sessions, error?: string}} */
  const { data: list, error } = useResource(`sessions${query({ q: useSettled(search), limit })}`, [
    "session",
    "session_deleted",
  ]);
  useLayoutEffect(() => {
    if (!id && list) go("chat", list.sessions[0]?.id ?? NEW, { replace: true });
  }, [id, list]);

  const toggle = html`<${IconButton}
    class="sessions-toggle" name="list" label="Sessions"
    aria-expanded=${listOpen} onClick=${() => setListOpen(!listOpen)}
  />`;
  return html`
    <${SessionList}
      list=${list} current=${id} open=${listOpen} search=${search} onSearch=${setSearch}
      onMore=${() => setLimit(limit + 5 * SESSIONS_PER_PAGE)} onChosen=${() => setListOpen(false)}
    />
    ${id ? html`<${Conversation} id=${id === NEW ? "" : id} status=${status} toggle=${toggle} />` : pending(error)}
  `;
}

/** @param {{id: string, status?: Status, toggle: VNode}} props `id` is empty until the first message */
function Conversation({ id, status, toggle }) {
  const { view, error, gone, follower } = useSession(id);
  const [settings, setSettings] = useState(/** @type {SessionSettings} */ ({}));
  const newChat = useMemo(newKey, [id]);
  const destination = id && !gone ? { session: id } : { newChat, settings };

  /** @param {"retry" | "abort"} action */
  const post = (action) => act(() => call("POST", `${sessionPath(id)}/${action}`));

  /** @param {SessionSettings} body */
  const choose = (body) => (view ? act(() => call("PATCH", sessionPath(id), { body })) : setSettings(body));

  const agent = view?.agent ?? settings.agent ?? "main";
  function content() {
    if (gone) {
      return html`<${Empty} name="trash" title="This session is gone">
        <p>It was deleted, or it belongs to another gateway.</p>
        <a href=${href("chat", NEW)}>Start a new chat</a>
      <//>`;
    }
    if (id && !view) return pending(error);
    if (!view?.messages.length) return html`<${Welcome} status=${status} agent=${agent} />`;
    return html`<${Transcript}
      key=${id} view=${view} onRetry=${() => post("retry")} onEarlier=${() => act(() => follower.loadEarlier())}
    />`;
  }

  return html`<section class="conversation">
    <header>
      ${toggle}
      <h1 class="clip">${view ? titleOf(view) : !id && "New chat"}</h1>
      ${view && html`<${SessionActions} view=${view} onChanged=${() => follower.reload()} />`}
    </header>
    <div class="stage">${content()}</div>
    <${Composer}
      id=${id} running=${view?.state === "running"} destination=${destination} onStop=${() => post("abort")}
    >
      <${ModelPicker}
        agents=${status?.agents ?? []} agent=${agent} model=${(view ?? settings).model} onChoose=${choose}
      />
    <//>
  </section>`;
}

/** @param {{status?: Status, agent: string}} props */
function Welcome({ status, agent }) {
  if (!status) return null;
  const chain = status.agents.find(({ name }) => name === agent)?.chain ?? [];
  if (!chain.length) {
    return html`<${Empty} name="chat" title="No model is ready yet">
      <p>Run <code>pinchhit init</code> to set up a chain.</p>
      <a href=${href("models")}>See what is missing</a>
    <//>`;
  }
  return html`<${Empty} name="chat" title="Ask anything">
    <p>
      ${
        chain.length > 1
          ? "If a model fails, the next one steps in, and you see who answered and why."
          : "This chain has one model. Add a fallback, so that another can step in when it fails."
      }
    </p>
    <ol class="lineup">${chain.map(({ ref }) => html`<li>${modelName(ref)}</li>`)}</ol>
    <p class="small">Type <code>/</code> for commands.</p>
  <//>`;
}
