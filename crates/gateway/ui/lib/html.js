import htm from "htm";
import { h } from "preact";

/** Templates whose values become text or properties, never markup. */
export const html = htm.bind(h);
