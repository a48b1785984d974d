// Draws counts as bars and as histograms. Each bar is a button that adds its condition to the filter.

import { kindOf } from "./columns.js";
import { h } from "./dom.js";
import { count, number, rounded } from "./format.js";
import { currentPlace, go } from "./place.js";
import { termsOf, toggled } from "./sql.js";
import { BRIEF, textOf } from "./value.js";

const VALUES_AT_FIRST = 6;

const brief = (end) => (typeof end === "bigint" ? Number(end).toExponential(3) : rounded(end));

const mostRows = (entries) => Math.max(...entries.map(({ rows }) => rows));

function bar(spec, attributes, { condition, rows }, most, ...children) {
  const onclick = () => go({ filter: toggled(currentPlace().filter, condition), page: 1 });
  const button = h(spec, { type: "button", onclick, "data-focus": condition, ...attributes }, ...children);
  button.style.setProperty("--share", `${(100 * rows) / most}%`);
  return button;
}

export function valueBars(field, values) {
  const most = mostRows(values);
  const chosen = termsOf(currentPlace().filter);
  const bars = values.map((entry) => {
    const text = entry.value === "" ? "empty" : textOf(entry.value, field.children?.[0] ?? field, BRIEF);
    const label = h(entry.value === null || entry.value === "" ? "span.null" : "span", null, text);
    const attributes = { title: text, "aria-pressed": String(chosen.includes(entry.condition)) };
    return bar("button.value", attributes, entry, most, label, " ", h("span.muted", null, number(entry.rows)));
  });
  const rest = bars.splice(VALUES_AT_FIRST);
  const more = rest.length > 0 && h("details.more", null, h("summary", null, `${number(rest.length)} more`), rest);
  return h("div.values", null, bars, more);
}

export function histogram(field, bins) {
  const most = mostRows(bins);
  const bars = bins.map((bin) => {
    const label = `${bin.low === bin.high ? bin.low : `${bin.low} to ${bin.high}`}: ${count(bin.rows, "row")}`;
    const button = bar("button.bin", { title: label, "aria-label": label }, bin, most);
    button.style.gridColumn = bin.place + 1;
    return button;
  });
  const ends = [bins[0].low, bins.at(-1).high];
  const [first, last] = ends.map((end) => String(end).split("T"));
  const clock = ([day, time]) => (first[0] === last[0] ? time : day);
  const labels = kindOf(field) === "timestamp" ? [first, last].map(clock) : ends.map(brief);
  const axis = labels.map((label) => h("span", null, label));
  return h("div", null, h("div.histogram", null, bars), h("div.axis", null, axis));
}
