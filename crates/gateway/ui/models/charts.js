// Small bar charts of a model's last hour. The figure beside each says the same in words.

/** @import { Point } from "../lib/types.js" */
/** @import { Tone } from "../lib/widgets.js" */
import { count, duration, shortMoment } from "../lib/format.js";
import { html } from "../lib/html.js";

/** @typedef {{height: number, tone: Tone, text: string}} Bar `height` is from 0 to 1 */

/**
 * Rounded down, so that 100% means no failure at all.
 * @param {number} rate
 */
const percent = (rate) => `${Math.floor(rate * 100 + 1e-6)}%`;

/** @param {Point[]} series */
export function successChart(series) {
  const overall = mean(series, ({ successRate }) => successRate);
  if (overall === null) return null;
  return chart(series, percent(overall), ({ successRate: rate, attempts }) => {
    if (rate === null) return null;
    const tone = rate >= 0.95 ? "good" : rate >= 0.5 ? "warn" : "bad";
    return { height: rate, tone, text: `${percent(rate)} of ${count(attempts, "attempt")}` };
  });
}

/** @param {Point[]} series */
export function firstTokenChart(series) {
  const overall = mean(series, ({ firstTokenMs }) => firstTokenMs);
  if (overall === null) return null;
  const slowest = Math.max(1, ...series.map(({ firstTokenMs }) => firstTokenMs ?? 0));
  return chart(series, duration(overall), ({ firstTokenMs: ms }) =>
    ms === null ? null : { height: ms / slowest, tone: "busy", text: duration(ms) },
  );
}

/**
 * The mean of the points that have a value, weighted by their attempts.
 * @param {Point[]} series
 * @param {(point: Point) => number | null} valueOf
 */
function mean(series, valueOf) {
  let sum = 0;
  let weight = 0;
  for (const point of series) {
    const value = valueOf(point);
    if (value === null) continue;
    sum += value * point.attempts;
    weight += point.attempts;
  }
  return weight ? sum / weight : null;
}

/**
 * @param {Point[]} series
 * @param {string} figure
 * @param {(point: Point) => Bar | null} barOf
 */
function chart(series, figure, barOf) {
  const bars = series.map((point, index) => {
    const bar = barOf(point);
    if (!bar) return null;
    // A total failure still gets a stub, to tell it from an idle minute.
    const height = Math.max(bar.height, 0.2);
    return html`<rect class=${bar.tone} x=${index} y=${1 - height} width="0.8" height=${height}>
      <title>${shortMoment(point.at)}: ${bar.text}</title>
    </rect>`;
  });
  return html`
    <span class="figure">${figure}</span>
    <svg class="bars" viewBox="0 0 ${series.length} 1" preserveAspectRatio="none" aria-hidden="true">${bars}</svg>
  `;
}
