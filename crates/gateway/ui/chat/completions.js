/** @import { Command } from "../lib/types.js" */

/** @typedef {{text: string, label: string, hint: string}} Completion `text` replaces the whole draft */

/**
 * What a draft that begins with a slash may go on as. A command that is typed out has none, so that Enter sends it.
 * @param {string} draft
 * @param {Command[]} commands
 * @returns {Completion[]}
 */
export function completions(draft, commands) {
  if (!draft.startsWith("/") || draft.includes("\n")) return [];
  const [name, ...given] = draft.split(" ");
  const command = commands.find((known) => known.name === name);
  const word = given.pop();
  if (word === undefined) {
    return commands
      .filter((known) => !command && known.name.startsWith(draft))
      .map((known) => ({
        text: known.arguments ? `${known.name} ` : known.name,
        label: `${known.name} ${known.arguments}`,
        hint: known.description,
      }));
  }
  if (!command || command.values.includes(word)) return [];
  return command.values
    .filter((value) => value.toLowerCase().includes(word.toLowerCase()) && !given.includes(value))
    .map((value) => ({ text: [name, ...given, value].join(" "), label: value, hint: "" }));
}
