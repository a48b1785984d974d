import { decodedSize } from "./blob.js";
import { isBinary } from "./columns.js";
import { h } from "./dom.js";
import { byteSize, count, number, shorten } from "./format.js";

export const BRIEF = { characters: 160, items: 6 };
export const FULL = { characters: 100_000, items: 4096 };

export const isNumber = (value) => typeof value === "number" || typeof value === "bigint";

/** One line of text for any cell. */
export function textOf(value, column, limits) {
  if (value == null) return "null";
  if (column?.blob) return "blob";
  if (column && isBinary(column)) return `${byteSize(decodedSize(value))} of binary`;
  if (typeof value !== "object") return shorten(String(column?.classes?.[value] ?? value), limits.characters);

  const inner = (item, child) =>
    typeof item === "string" && !child?.blob && !(child && isBinary(child))
      ? JSON.stringify(shorten(item, limits.characters))
      : textOf(item, child, limits);
  if (Array.isArray(value)) {
    const items = value.slice(0, limits.items).map((item) => inner(item, column?.children?.[0]));
    if (value.length > limits.items) items.push(`… ${number(value.length - limits.items)} more`);
    return `[${items.join(", ")}]`;
  }
  const childNamed = (name) => column?.children?.find((child) => child.name === name);
  return `{${Object.entries(value)
    .map(([name, item]) => `${name}: ${inner(item, childNamed(name))}`)
    .join(", ")}}`;
}

function sparkline(vector) {
  const shown = vector.slice(0, 32);
  const largest = Math.max(...shown.map(Math.abs)) || 1;
  const bars = shown.map((value) => {
    const bar = h(value < 0 ? "i.below" : "i");
    bar.style.height = `${(100 * Math.abs(value)) / largest}%`;
    return bar;
  });
  const label = count(vector.length, "value");
  return h("span.bars", { role: "img", "aria-label": label, title: label }, bars);
}

/** A node for any cell. Blobs are drawn by media.js. */
export function valueNode(value, column, limits) {
  if (value == null) return h("span.null", null, "null");
  if (Array.isArray(value) && value.length > 0) {
    if (value.length >= 8 && value.every(Number.isFinite) && !value.every(Number.isInteger)) {
      if (limits === BRIEF) return sparkline(value);
      return h(
        "details",
        null,
        h("summary", null, sparkline(value), ` ${count(value.length, "value")}`),
        h("code", null, textOf(value, column, limits)),
      );
    }
    const isLabel = (item) => typeof item === "string" && item.length <= 40;
    if (value.length <= limits.items && value.every(isLabel)) {
      return h(
        "span.chips",
        null,
        value.map((label) => h("span.chip", null, label)),
      );
    }
  }
  if (column.classes?.[value] != null)
    return h("span", null, textOf(value, column, limits), h("span.muted", null, ` ${value}`));
  return h(typeof value === "object" ? "code" : "span", null, textOf(value, column, limits));
}
