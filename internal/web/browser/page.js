import { read } from "./api.js";
import { PAGE_SIZE } from "./place.js";

const LINK_SECONDS = 3600;

/** Reads one page of rows, with a URL for each blob. It never costs more than the rows up to that page. */
export async function readPage(dataset, { filter, page }, signal) {
  const first = (page - 1) * PAGE_SIZE;
  const ticket = {
    op: "scan",
    dataset: dataset.dataset,
    version: dataset.version,
    filter,
    offset: first,
    limit: PAGE_SIZE + 1,
    blobs: "urls",
    expires_in_seconds: LINK_SECONDS,
    with_row_address: true,
  };
  const linksExpire = Date.now() + LINK_SECONDS * 1000;
  const { rows } = await read(ticket, signal).catch((failure) => {
    // One unreachable external object should not hide the other rows.
    if (!failure.reason?.startsWith("EXTERNAL_")) throw failure;
    return read({ ...ticket, on_error: "null" }, signal);
  });

  const hasMore = rows.length > PAGE_SIZE;
  const sawEnd = !hasMore && (rows.length > 0 || first === 0);
  const matches = sawEnd ? first + rows.length : null;
  return { rows: rows.slice(0, PAGE_SIZE), first, hasMore, total: filter ? matches : dataset.rows, linksExpire };
}
