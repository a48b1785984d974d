// Reads the rows of a page, with a URL in place of each blob.

import { query, scan } from "./api.js";
import { holdsBlobs } from "./columns.js";
import { nearestOf, orderBy } from "./order.js";
import { PAGE_SIZE } from "./place.js";
import { select } from "./sql.js";

export const LINK_SECONDS = 3600;

/** Sharp enough for a card, and small enough that a page of photos costs about a megabyte. */
const THUMBNAIL_PIXELS = 384;

function scanWithLinks(dataset, keys, signal) {
  // A browser lets a page ask for a blob's size, or name its download, only if the link is to its own server.
  const linked = { ...keys, blobs: "urls", presign: false, expires_in_seconds: LINK_SECONDS, with_row_address: true };
  return scan(dataset, linked, signal).catch((failure) => {
    // One unreachable external object should not hide the other rows.
    if (!failure.reason?.startsWith("EXTERNAL_")) throw failure;
    return scan(dataset, { ...linked, on_error: "null" }, signal);
  });
}

/** The keys with which a scan gives a window of the place's rows, in its order. */
async function selection(dataset, place, { offset, limit }, signal) {
  const { filter } = place;
  const nearest = await nearestOf(dataset, place, signal);
  const order = !nearest && orderBy(dataset, place);
  if (!order) return { filter, nearest, offset, limit };

  // The server judges the filter alone first, so that a mistake is reported where it was typed.
  if (filter) await scan(dataset, { filter, columns: [], limit: 0 }, signal);
  const rest = `${order} LIMIT ${limit} OFFSET ${offset}`;
  const rows = await query(select(["_rowaddr"], dataset, filter, { rest }), signal);
  return { addresses: rows.map((row) => row._rowaddr) };
}

/** Pictures come as thumbnails. `total` is null if only counting the rows would tell. */
export async function readPage(dataset, place, columns, signal) {
  const first = (place.page - 1) * PAGE_SIZE;
  const keys = await selection(dataset, place, { offset: first, limit: PAGE_SIZE + 1 }, signal);
  const thumbnail = columns.some(holdsBlobs) ? THUMBNAIL_PIXELS : null;
  const rows = await scanWithLinks(dataset, { ...keys, columns: columns.map(({ name }) => name), thumbnail }, signal);

  const hasMore = rows.length > PAGE_SIZE;
  const sawEnd = !hasMore && (rows.length > 0 || first === 0);
  const matches = sawEnd ? first + rows.length : null;
  const total = place.filter || place.similar ? matches : dataset.rows;
  return { rows: rows.slice(0, PAGE_SIZE), first, hasMore, total, nearest: keys.nearest };
}

/** Every column of one row, with links to the blobs as they are stored. */
export async function readRow(dataset, address, signal) {
  const [row] = await scanWithLinks(dataset, { addresses: [address] }, signal);
  return row;
}
