// Asks the server what a column holds among the rows that pass a filter.
//
// An answer has `values`, `bins` or both. Each of those has the number of its `rows`, and the `condition` that selects
// exactly them.

import { query } from "./api.js";
import { kindOf } from "./columns.js";
import { between, equals, filterName, literal, name, select, string } from "./sql.js";

const MAX_VALUES = 1000;
const MAX_CHARACTERS = 200;
const PROBE_ROWS = 2000;
const BINS = 24;
const DAY_SECONDS = 86_400;
const ITEMS_PROBED = 8;
const ITEMS_COUNTED = 24;

export async function countRows(dataset, filter, signal) {
  const [{ n }] = await query(select(["count(*) AS n"], dataset, filter), signal);
  return n;
}

const valueEntry = (field, value, rows) => ({ value, rows, condition: equals(field, value) });

const isAwkward = (text) => [...text].length > MAX_CHARACTERS || /[\p{Cc}\p{Zl}\p{Zp}]/u.test(text);

/** Text that is too long for the filter box, or has a line break, is selected by its digest. */
function textEntry(field, { value, digest, n }) {
  if (value === null || !isAwkward(value)) return valueEntry(field, value, n);
  return { value, rows: n, condition: `md5(${filterName(field)}) = ${string(digest)}` };
}

async function countValues(field, ask) {
  const x = name(field);
  const isText = kindOf(field) === "text";
  const shown = isText ? [`substr(${x}, 1, ${MAX_CHARACTERS + 1}) AS value`, `md5(${x}) AS digest`] : [`${x} AS value`];
  const rest = `GROUP BY ${x} ORDER BY 1 DESC, 2 LIMIT ${MAX_VALUES + 1}`;
  const groups = await ask(["count(*) AS n", ...shown], { rest });
  const entry = (group) => (isText ? textEntry(field, group) : valueEntry(field, group.value, group.n));
  const note = groups.length > MAX_VALUES && "Only the commonest values are listed.";
  return { values: groups.slice(0, MAX_VALUES).map(entry), note };
}

/** Grouping paths or captions would take memory for every row and tell nothing, so it looks at a few first. */
async function countText(field, ask) {
  const x = name(field);
  const rest = `LIMIT ${PROBE_ROWS}`;
  const probed = await ask([`hash(${x}) % 1000000007 AS value`], { condition: `${x} IS NOT NULL`, rest });
  const distinct = new Set(probed.map(({ value }) => value)).size;
  return distinct > 12 && distinct > 0.95 * probed.length ? { distinct: true } : countValues(field, ask);
}

/** SQL here cannot unnest a list, so it counts the rows that have each of the items that a sample has most. */
async function countItems(field, ask, { rows }) {
  const x = name(field);
  const [item] = field.children;
  const cut = (value) => (kindOf(item) === "text" ? `substr(${value}, 1, ${MAX_CHARACTERS + 1})` : value);
  const firsts = Array.from({ length: ITEMS_PROBED }, (_, i) => `${cut(`${x}[${i + 1}]`)} AS item${i}`);
  const probe = (condition) => ask(firsts, { condition, rest: `LIMIT ${PROBE_ROWS}` });
  const spread = await probe(`hash(_rowid) % ${Math.ceil(rows / PROBE_ROWS)} = 0`);
  const sample = spread.length < ITEMS_COUNTED ? await probe() : spread;
  const seen = sample.flatMap(Object.values).filter((value) => value !== null && !isAwkward(String(value)));
  const groups = [...Map.groupBy(seen, (value) => value).values()].sort((a, b) => b.length - a.length);
  const items = groups.slice(0, ITEMS_COUNTED).map(([value]) => value);
  if (items.length === 0) return { values: [] };

  const has = (list, value) => `array_has(${list}, ${literal(value, item)})`;
  const [counts] = await ask(items.map((value, i) => `sum(${has(x, value)}) AS n${i}`));
  const values = items.map((value, i) => ({ value, rows: counts[`n${i}`], condition: has(filterName(field), value) }));
  return { values: values.sort((a, b) => b.rows - a.rows), note: "Rows that have each of the commoner items." };
}

/** The least of 1, 2, 5, 10, 20 and so on that is at least `width`. */
function roundWidth(width) {
  const power = 10 ** Math.floor(Math.log10(width));
  return [1, 2, 5, 10].map((times) => Number((times * power).toPrecision(1))).find((round) => round >= width) ?? width;
}

/** A double that grows with the field's value. */
function measureOf(field) {
  const isTime = ["date", "timestamp"].includes(kindOf(field));
  return isTime ? `date_part('epoch', ${name(field)})` : `CAST(${name(field)} AS DOUBLE)`;
}

/** Aggregates compute in signed integers, which a uint64 may not fit. */
const operandOf = (field) => (field.type === "uint64" ? `CAST(${name(field)} AS DECIMAL(20, 0))` : name(field));

/** An expression that numbers a value's bin, given the least and the greatest value. */
function binOf(field, { low, high, from, to }) {
  const kind = kindOf(field);
  // Doubles cannot tell large integers apart, but they can their distances from the least.
  if (typeof low === "bigint" && BigInt(high) - low < Number.MAX_SAFE_INTEGER) {
    const width = Math.ceil((Number(BigInt(high) - low) + 1) / BINS);
    return `floor(CAST(${operandOf(field)} - (${low}) AS DOUBLE) / ${width})`;
  }
  const isLong = kind === "date" || (kind === "timestamp" && to - from > BINS * DAY_SECONDS);
  const unit = isLong ? DAY_SECONDS : 1;
  const least = isLong || kind === "integer" ? 1 : 1e-300;
  const width = roundWidth(Math.max((to / BINS - from / BINS) / unit || 1, least)) * unit;
  return `floor(${measureOf(field)} / ${width.toExponential()})`;
}

async function countRanges(field, ask) {
  const x = operandOf(field);
  const ends = [`min(${x}) AS low`, `max(${x}) AS high`];
  const parsed = (value) => (field.type === "uint64" && value !== null ? BigInt(value) : value);
  const withEnds = (row) => ({ ...row, low: parsed(row.low), high: parsed(row.high) });

  const measure = measureOf(field);
  const condition = kindOf(field) === "float" && `abs(${x}) < ${literal("Infinity", field)}`;
  const [span] = await ask([...ends, `min(${measure}) AS first`, `max(${measure}) AS last`], { condition });
  const bin = binOf(field, { ...withEnds(span), from: Number(span.first), to: Number(span.last) });
  const groups = (await ask([`${bin} AS bin`, "count(*) AS n", ...ends], { rest: "GROUP BY 1 ORDER BY 1" })).map(
    withEnds,
  );

  // Nulls, NaN and the infinities each make a group of their own, which has no place on the axis.
  const isOnAxis = (group) => group.bin !== null && Number.isFinite(Number(group.bin));
  const bins = groups.filter(isOnAxis);
  const entries = (chosen) => chosen.map(({ low, n }) => valueEntry(field, low, n));
  if (bins.length <= 12 && bins.every(({ low, high }) => low === high)) return { values: entries(groups) };
  return {
    values: entries(groups.filter((group) => !isOnAxis(group))),
    bins: bins.map(({ bin, n, low, high }) => ({
      place: Number(bin) - Number(bins[0].bin),
      rows: n,
      low,
      high,
      condition: low === high ? equals(field, low) : between(field, low, high),
    })),
  };
}

function counterOf(field) {
  const kind = kindOf(field);
  if (kind === "text") return countText;
  if (kind === "boolean" || field.classes) return countValues;
  if (["integer", "float", "decimal", "date", "timestamp"].includes(kind)) return countRanges;
  const item = kind === "list" && field.children[0];
  return item && (kindOf(item) === "text" || item.classes) ? countItems : null;
}

export const isCountable = (field) => counterOf(field) !== null;

/** Resolves to `{distinct: true}` for text that hardly repeats, unless it is to be counted `anyway`. */
export function countField(dataset, filter, field, anyway, signal) {
  const ask = (items, clauses) => query(select(items, dataset, filter, clauses), signal);
  return (anyway ? countValues : counterOf(field))(field, ask, dataset);
}
