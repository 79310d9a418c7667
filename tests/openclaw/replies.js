import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/stage.js";

/** Polls `read` until the replies to `message` hold each of `awaited`, a text or a pattern, and gives them. */
export async function replies(message, awaited, read) {
  let text = "";
  const missing = () => awaited.filter((part) => !(part instanceof RegExp ? part.test(text) : text.includes(part)));
  async function complete() {
    await sleep(200);
    text = (await read()).join("\n");
    return missing().length === 0;
  }
  await eventually("the replies", complete, 90_000).catch((cause) => {
    throw new Error(`the replies to "${message}" lack ${missing().join(" and ")}:\n${text}`, { cause });
  });
  return text;
}
