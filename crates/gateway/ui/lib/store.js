import { useLayoutEffect, useState } from "preact/hooks";

/**
 * A value that lives outside the component tree.
 * @template T
 */
export class Store {
  /** @type {Set<(value: T) => void>} */
  #watchers = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /**
   * Calls `watcher` now and at each change, until the returned function is called.
   * @param {(value: T) => void} watcher
   */
  watch(watcher) {
    this.#watchers.add(watcher);
    watcher(this.value);
    return () => void this.#watchers.delete(watcher);
  }
}

/**
 * @template T
 * @param {Store<T>} store
 */
export function useStore(store) {
  const [, setValue] = useState(store.value);
  useLayoutEffect(() => store.watch(setValue), [store]);
  return store.value;
}

/**
 * A string that outlives the page, where the browser allows it. Empty means unset.
 * @param {string} name
 * @param {{shared?: boolean}} options `shared` follows other windows' changes, which it would otherwise overwrite
 */
export function remembered(name, { shared } = {}) {
  const key = `pinchhit.${name}`;
  const store = new Store("");
  const read = () => ifAllowed(() => store.set(localStorage.getItem(key) ?? ""));
  read();
  if (shared) addEventListener("storage", (event) => event.key === key && read());
  store.watch((value) => ifAllowed(() => (value ? localStorage.setItem(key, value) : localStorage.removeItem(key))));
  return store;
}

/** @param {() => void} access */
function ifAllowed(access) {
  try {
    access();
  } catch {
    // Storage is switched off or full, so the value lasts as long as the page.
  }
}
