// The order that a place asks for: by a column, shuffled, or by likeness to a row.

import { Failure, scan } from "./api.js";
import { fieldsOf, isSortable, kindOf } from "./columns.js";
import * as sql from "./sql.js";

/** Every page of a search asks for the same number, so that an index gives each the same list. */
export const NEIGHBORS = 240;

function fieldNamed(label, { columns }, suits, purpose) {
  const field = fieldsOf(columns).find((candidate) => candidate.label === label && suits(candidate));
  if (!field) throw new Failure("BAD_ORDER", `This version has no column ${JSON.stringify(label)} to ${purpose}.`);
  return field;
}

export const isVector = (column) => kindOf(column) === "vector";

export const valueAt = (row, { path }) => path.reduce((value, name) => value?.[name], row);

/** The ORDER BY of a sort or a shuffle, or null. Ties keep the table's order, so pages never share a row. */
export function orderBy(dataset, { sort, order, shuffle }) {
  if (shuffle) return `ORDER BY hash(${sql.string(`${shuffle}:`)} || CAST(_rowid AS STRING))`;
  if (!sort) return null;
  return `ORDER BY ${sql.name(fieldNamed(sort, dataset, isSortable, "sort by"))}${order === "desc" ? " DESC" : ""}`;
}

/** An address means a row only in its own version, and a dataset that is made again has the same version numbers. */
export const similarTo = ({ version, snapshot }, row, field) => ({
  similar: field.label,
  to: `${row._rowaddr}@${version}.${snapshot}`,
});

export function anchorOf({ to }) {
  const [, address, version, snapshot] = /^(\d+)@(\d+)(?:\.(\w+))?$/.exec(to ?? "") ?? [];
  if (!address) throw new Failure("BAD_ORDER", "The address does not say which row to compare with.");
  return { address, version, snapshot };
}

/** Resolves to a ticket's `nearest`, or null. */
export async function nearestOf(dataset, place, signal) {
  if (!place.similar) return null;
  const { label: column } = fieldNamed(place.similar, dataset, isVector, "search");
  const { address, ...at } = anchorOf(place);
  const keys = { columns: [column], addresses: [address] };
  const [row] = await scan({ dataset: dataset.dataset, ...at }, keys, signal).catch((failure) => {
    const isGone = ["VERSION_NOT_FOUND", "ROW_NOT_FOUND", "BAD_REQUEST"].includes(failure.reason);
    throw isGone ? new Failure("BAD_ORDER", `The row to compare with is gone: ${failure.message}`) : failure;
  });
  if (row[column] === null) throw new Failure("BAD_ORDER", "The row to compare with has no vector.");
  return { column, vector: row[column], k: NEIGHBORS };
}
