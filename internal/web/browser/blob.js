// Finding a row's blobs, and learning what each one holds.

import { holdsBlobs, isBinary } from "./columns.js";
import { fileOf } from "./files.js";

const SERVER_LINK = /\/(v1\/blobs\/[\w.-]+)$/;

// Plain binary columns arrive as base64, so these are the base64 of each format's first bytes.
const PICTURE_PREFIXES = { "/9j/": "image/jpeg", iVBORw0KGg: "image/png", R0lGOD: "image/gif" };

/** `name` has the shape of `value`, as the names of a list of files do. */
function* blobsIn(value, column, path, name) {
  if (value == null) return;
  const file = typeof name === "string" ? name : null;
  if (column.blob) {
    yield { path, file, url: value };
  } else if (isBinary(column)) {
    const [, type] = Object.entries(PICTURE_PREFIXES).find(([prefix]) => value.startsWith(prefix)) ?? [];
    if (type) yield { path, file, url: `data:${type};base64,${value}`, embedded: { type, size: decodedSize(value) } };
  } else if (Array.isArray(value)) {
    if (!holdsBlobs(column)) return;
    for (const [i, item] of value.entries())
      yield* blobsIn(item, column.children[0], `${path}[${i}]`, Array.isArray(name) ? name[i] : null);
  } else {
    for (const child of column.children ?? [])
      yield* blobsIn(value[child.name], child, `${path}.${child.name}`, value[`${child.name}_path`] ?? value.path);
  }
}

/** Lists `{path, file, url}` for each blob in a cell, and for each picture kept as plain binary. */
export const blobsOf = (row, column, columns) => [
  ...blobsIn(row[column.name], column, column.name, fileOf(row, column, columns)),
];

export const decodedSize = (base64) =>
  Math.floor((base64.slice(-4).replace(/=/g, "").length + base64.length - 4) * 0.75);

/** Resolves to `{source, type, size}`. */
export async function inspect({ url, embedded }) {
  if (embedded) return { source: url, ...embedded };

  // This page's own address reaches the server even where its public URL does not, as through a tunnel.
  const [, source] = SERVER_LINK.exec(url);
  const { ok, status, headers } = await fetch(source, { method: "HEAD" });
  if (!ok) throw new Error(status === 403 ? "Link expired; reload the page" : `Unavailable (HTTP ${status})`);
  return { source, type: headers.get("Content-Type").split(";")[0], size: Number(headers.get("Content-Length")) };
}

/** Why the server left a row's blob out, if it did. */
export const readError = (row, columns) => (columns.some((column) => column.name === "error") ? null : row.error);
