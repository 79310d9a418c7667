import { render } from "preact";
import { refusal, token } from "./lib/api.js";
import { html } from "./lib/html.js";
import { signIn } from "./lib/route.js";
import { useStore } from "./lib/store.js";
import { brand, Shell } from "./shell.js";

function App() {
  const current = useStore(token);
  return current ? html`<${Shell} key=${current} />` : html`<${SignIn} />`;
}

function SignIn() {
  const why = useStore(refusal);
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function submit(event) {
    event.preventDefault();
    refusal.set("");
    signIn(String(new FormData(event.currentTarget).get("token")).replace(/^.*#token=/, ""));
  }
  return html`<main class="sign-in card">
    <form class="stack" onSubmit=${submit}>
      ${brand}
      <h1>Unlock the Control UI</h1>
      <p class="muted">
        Run <code>pinchhit dashboard</code> where the gateway runs, and it opens this page unlocked. Or paste the
        gateway's token here.
      </p>
      ${why && html`<p class="callout bad" role="alert">${why}</p>`}
      <label class="field">Token<input name="token" type="password" autocomplete="off" required autofocus /></label>
      <button class="primary">Unlock</button>
    </form>
  </main>`;
}

render(html`<${App} />`, /** @type {HTMLElement} */ (document.getElementById("app")));
