// What a version changed against the one before: rows and columns at once, and keys when asked.

import { describe, readFirst } from "./api.js";
import { fieldsOf, isSortable, kindOf } from "./columns.js";
import { h, option, refill, whenVisible } from "./dom.js";
import { usualNameColumn } from "./files.js";
import { count, number } from "./format.js";
import { addressOf } from "./place.js";
import { queue } from "./queue.js";
import { equals } from "./sql.js";
import { BRIEF, textOf } from "./value.js";

const KEYS_COUNTED = 10_000;
const KEYS_LISTED = 100;
const KEEPS_COLUMNS = ["append", "delete", "compact", "index"];
const KEEPS_ROWS = ["compact", "index"];
const MARKS = { added: "+", removed: "−", changed: "~" };

const inTurn = queue(2);

const mark = (change, text) => h(`span.${change}`, null, `${MARKS[change]}${text}`);

const describeBoth = (dataset, ...entries) => Promise.all(entries.map(({ version }) => describe({ dataset, version })));

function rowChange(before, after) {
  if (before.rows === null || after.rows === null) return null;
  const gained = after.rows - before.rows;
  if (gained === 0) return h("span.muted", null, "Same number of rows");
  return mark(gained > 0 ? "added" : "removed", count(Math.abs(gained), "row"));
}

function columnChanges(descriptions) {
  const typesOf = ({ columns }) => new Map(fieldsOf(columns).map(({ label, type }) => [label, type]));
  const [before, after] = descriptions.map(typesOf);
  return [...new Set([...after.keys(), ...before.keys()])].flatMap((name) => {
    if (before.get(name) === after.get(name)) return [];
    if (!before.has(name)) return mark("added", `column ${name}`);
    return after.has(name) ? mark("changed", `column ${name}: ${after.get(name)}`) : mark("removed", `column ${name}`);
  });
}

/** A key links to its row: in the version before, if it was removed. */
function keyLine(row, key, [before, after]) {
  const valueIn = ({ label }) => row[["change", "columns"].includes(label) ? `key.${label}` : label];
  const filter = key.map((field) => equals(field, valueIn(field))).join(" AND ");
  const { dataset, version } = row.change === "removed" ? before : after;
  const text = key.map((field) => textOf(valueIn(field), field, BRIEF)).join(", ");
  const href = key.every(isSortable) && addressOf({ dataset, version, filter });
  const columns = h("span.muted", null, row.columns.join(", "));
  return h("li", null, h(`span.${row.change}`, null, row.change), " ", h("a", { href }, text), " ", columns);
}

async function keyChanges(descriptions, on) {
  const [before, { dataset, version, snapshot, columns, primary_key: primary }] = descriptions;
  const rows = await readFirst({ op: "diff", dataset, version, snapshot, from: before.version, on }, KEYS_COUNTED + 1);
  if (rows.length === 0) return h("p.muted", null, "No row differs.");

  const declared = (on ? [on] : primary).map((label) => fieldsOf(columns).find((field) => field.label === label));
  const key = declared.length > 0 ? declared : [{ label: "_rowid", path: ["_rowid"], type: "uint64" }];
  const tally = Object.entries(Object.groupBy(rows.slice(0, KEYS_COUNTED), ({ change }) => change))
    .map(([change, group]) => `${number(group.length)} ${change}`)
    .sort()
    .join(", ");
  const summary =
    rows.length > KEYS_COUNTED ? `More than ${number(KEYS_COUNTED)} differ. Of those: ${tally}.` : `${tally}.`;
  const lines = rows.slice(0, KEYS_LISTED).map((row) => keyLine(row, key, descriptions));
  return [h("p", null, summary, rows.length > KEYS_LISTED && ` The first ${KEYS_LISTED}:`), h("ul", null, lines)];
}

/** A dataset with no key of its own is compared by a column of the reader's choice. */
function comparison(descriptions) {
  const [before, after] = descriptions;
  const result = h("div", { role: "status" });
  async function compare(on) {
    const waiting = h("p.muted", null, "Comparing…");
    refill(result, waiting);
    const changes = await keyChanges(descriptions, on).catch((failure) => h("p.problem", null, failure.message));
    // Another column may have been chosen meanwhile.
    if (result.contains(waiting)) refill(result, changes);
  }
  if (after.primary_key.length > 0 || after.stable_row_ids) {
    compare(null);
    return result;
  }
  const isShared = (column) => before.columns.some(({ name, type }) => name === column.name && type === column.type);
  const keys = after.columns.filter((column) => ["text", "integer"].includes(kindOf(column)) && isShared(column));
  if (keys.length === 0) return h("p.muted", null, "These versions share no column that could match their rows.");
  const options = keys.map(({ name }) => option(name, name));
  const choice = h("select", { onchange: () => compare(choice.value) }, options);
  choice.value = (keys.find(({ name }) => name === "id") ?? usualNameColumn(keys) ?? keys[0]).name;
  compare(choice.value);
  return [h("label", null, "Match rows by ", choice), result];
}

export function changesOf(dataset, before, after) {
  const summary = h("div.summary", null, rowChange(before, after));
  const problem = (failure) => h("span.problem", null, failure.message);
  if (!KEEPS_COLUMNS.includes(after.operation)) {
    const columns = summary.appendChild(h("span.columns"));
    const load = async () => refill(columns, await describeBoth(dataset, before, after).then(columnChanges, problem));
    whenVisible(summary, () => inTurn(() => summary.isConnected && load()));
  }
  if (KEEPS_ROWS.includes(after.operation)) return summary;

  const diff = h("div.diff");
  const button = h("button.quiet", { type: "button", "aria-expanded": "false" }, "Which rows?");
  button.addEventListener("click", async () => {
    button.ariaExpanded = String(!diff.isConnected);
    if (diff.isConnected) return diff.remove();
    summary.after(diff);
    refill(diff, await describeBoth(dataset, before, after).then(comparison, problem));
  });
  summary.append(button);
  return summary;
}
