// Finding a row's blobs, and learning what each one holds.

const SERVER_LINK = /\/(v1\/blobs\/[\w.-]+)$/;

// Plain binary columns arrive as base64, so these are the base64 of each format's first bytes.
const PICTURE_PREFIXES = { "/9j/": "image/jpeg", iVBORw0KGg: "image/png", R0lGOD: "image/gif" };

export const isBinary = (column) => !column.blob && /^(large_?)?binary$/.test(column.type);

export const holdsBlobs = (column) => column.blob || (column.children ?? []).some(holdsBlobs);

/** Yields `{path, url}` for each blob in a cell, and for each picture kept as plain binary. */
export function* blobsIn(value, column, path = column.name) {
  if (value == null) return;
  if (column.blob) {
    yield { path, url: value };
  } else if (isBinary(column)) {
    const [, type] = Object.entries(PICTURE_PREFIXES).find(([prefix]) => value.startsWith(prefix)) ?? [];
    if (type) yield { path, url: `data:${type};base64,${value}`, embedded: { type, size: decodedSize(value) } };
  } else if (Array.isArray(value)) {
    if (!holdsBlobs(column)) return;
    for (const [i, item] of value.entries()) yield* blobsIn(item, column.children[0], `${path}[${i}]`);
  } else {
    for (const child of column.children ?? []) yield* blobsIn(value[child.name], child, `${path}.${child.name}`);
  }
}

export const decodedSize = (base64) =>
  Math.floor((base64.slice(-4).replace(/=/g, "").length + base64.length - 4) * 0.75);

/** Resolves to `{source, type, size, presigned}`. The size of a presigned blob is not known. */
export async function inspect({ url, embedded }) {
  if (embedded) return { source: url, ...embedded };

  // This page's own address reaches the server even where its public URL does not, as through a tunnel.
  const source = SERVER_LINK.exec(url)?.[1];
  if (!source) {
    // A store refuses HEAD on a URL signed for GET, but the URL names the type it will answer with.
    const query = new URL(url).searchParams;
    return { source: url, type: query.get("response-content-type") ?? query.get("rsct") ?? "", presigned: true };
  }
  const { ok, status, headers } = await fetch(source, { method: "HEAD" });
  if (!ok) throw new Error(status === 403 ? "Link expired; reload the page" : `Unavailable (HTTP ${status})`);
  return { source, type: headers.get("Content-Type").split(";")[0], size: Number(headers.get("Content-Length")) };
}

/** Why the server left a row's blob out, if it did. */
export const readError = (row, columns) => (columns.some((column) => column.name === "error") ? null : row.error);
