const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayOfYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/**
 * "45 s", "3 min 20 s", "2 h 5 min", "3 d 4 h"
 * @param {number} seconds
 */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 120) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${Math.floor(whole / 86_400)} d ${Math.floor(whole / 3600) % 24} h`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  // Rounded down, as in the gateway's own sentences beside it.
  return ms < 10_000 ? `${Math.floor(ms / 100) / 10} s` : span(ms / 1000);
}

/** @param {number} usd */
export function money(usd) {
  if (usd > 0 && usd < 0.0001) return "< $0.0001";
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

/** @param {number} number */
export const compact = (number) => compactNumber.format(number);

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * One of the API's snake_case names, as words.
 * @param {string} name
 */
export const words = (name) => name.replaceAll("_", " ");

/** @param {Date} date */
const isToday = (date) => date.toDateString() === new Date().toDateString();

/**
 * The local time, with the day unless it is today.
 * @param {string} time
 */
export function moment(time) {
  const date = new Date(time);
  return isToday(date) ? timeOfDay.format(date) : `${dayOfYear.format(date)}, ${timeOfDay.format(date)}`;
}

/**
 * The hour and minute today, else the day.
 * @param {string} time
 */
export function shortMoment(time) {
  const date = new Date(time);
  return isToday(date) ? date.toTimeString().slice(0, 5) : dayOfYear.format(date);
}
