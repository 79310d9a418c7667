import { html } from "./html.js";

const PATHS = {
  bolt: "M13 3 5 14h6l-1 7 8-11h-6z",
  chat: "M4 5h16v12H10l-4 4v-4H4z",
  check: "m5 12 5 5 9-10",
  close: "M6 6l12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  edit: "m4 20 1-5L16 4l4 4L9 19zM13 7l4 4",
  list: "M4 6h16M4 12h16M4 18h10",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  play: "m8 5 11 7-11 7z",
  plus: "M12 5v14M5 12h14",
  retry: "M4 4v6h6M4.5 10A8 8 0 1 1 5 16",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5 20 20",
  send: "M12 19V5m-6 6 6-6 6 6",
  stop: "M7 7h10v10H7z",
  theme: "M20 14a8.5 8.5 0 1 1-10-10 7 7 0 0 0 10 10",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
