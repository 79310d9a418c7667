// Where the user is, kept in the URL's fragment so that reload, Back and bookmarks work: #/TAB or #/TAB/ID.

import { token } from "./api.js";
import { Store } from "./store.js";

export const route = new Store({ tab: "", id: "" });

/**
 * @param {string} tab
 * @param {string} [id]
 */
export const href = (tab, id) => (id ? `#/${tab}/${id}` : `#/${tab}`);

/**
 * @param {string} tab
 * @param {string} [id]
 * @param {{replace?: boolean}} [options]
 */
export function go(tab, id, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href(tab, id));
  readFragment();
}

function readFragment() {
  // Not URLSearchParams, which would turn the + of a base64 token into a space.
  const given = /^#token=(.*)/.exec(location.hash)?.[1];
  if (given !== undefined) {
    signIn(given.replace(/%([0-7][\da-f])/gi, (_, code) => String.fromCharCode(parseInt(code, 16))));
    // Takes the token out of the address bar and the tab's history.
    return go("chat", "", { replace: true });
  }
  const [, tab = "chat", id = ""] = /^#\/(\w+)(?:\/([\w-]+))?/.exec(location.hash) ?? [];
  route.set({ tab, id });
}

/**
 * Keeps only what a header can carry, since a pasted token often brings a space or an invisible character along.
 * @param {string} text
 */
export const signIn = (text) => token.set(text.replace(/[^ -~]/g, "").trim());

addEventListener("hashchange", readFragment);
readFragment();
