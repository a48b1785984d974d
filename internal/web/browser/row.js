// The dialog that shows one row in full.

import { blobsOf, readError } from "./blob.js";
import { copyText } from "./clipboard.js";
import { fieldsOf } from "./columns.js";
import { byId, h, refill } from "./dom.js";
import { downloadName } from "./files.js";
import { moment, number } from "./format.js";
import { original, summary } from "./media.js";
import { isVector, similarTo, valueAt } from "./order.js";
import { LINK_SECONDS, readRow } from "./page.js";
import { currentPlace, go, reorder } from "./place.js";
import { FULL, valueNode } from "./value.js";

const MAX_BLOBS = 100;

const dialog = byId("row");
let opened = null;

function figure(dataset, position, blob) {
  const note = h("span.muted", { role: "status" });
  const download = h("a.button", null, "Download");
  const expires = moment(Date.now() + LINK_SECONDS * 1000);
  const onclick = () => copyText(blob.url, note, `Copied. It works until ${expires}.`);
  const player = original(blob, (details) => {
    note.replaceChildren(summary(details));
    const numbered = `${dataset.dataset.split("/").at(-1)}-${position + 1}-${blob.path}`;
    download.download = downloadName(blob.file, details.type, numbered);
    download.href = details.source + (blob.embedded ? "" : `?${new URLSearchParams({ filename: download.download })}`);
  });
  const copyButton = !blob.embedded && h("button", { type: "button", onclick }, "Copy link");
  return h("figure", null, player, h("figcaption", null, h("strong", null, blob.path), note, copyButton, download));
}

function searches(dataset, row) {
  const vectors = fieldsOf(dataset.columns).filter(
    (field) => isVector(field) && valueAt(row, field)?.every((value) => Number.isFinite(value)),
  );
  return vectors.map((field) => {
    const onclick = () => reorder(similarTo(dataset, row, field));
    return h("button.primary", { type: "button", onclick }, "More like this", vectors.length > 1 && `: ${field.label}`);
  });
}

function body(dataset, row, position) {
  const { columns } = dataset;
  const figures = columns
    .flatMap((column) => blobsOf(row, column, columns))
    .slice(0, MAX_BLOBS)
    .map((blob) => figure(dataset, position, blob));
  const entry = (name, node) => [h("dt", null, name), h("dd", null, node)];
  const error = readError(row, columns);
  const fields = columns
    .filter((column) => !column.blob || row[column.name] === null)
    .flatMap((column) => entry(column.name, valueNode(row[column.name], column, FULL)));
  const list = h("dl", null, error && entry("Cannot read", error), fields, entry("_rowaddr", row._rowaddr));
  return [figures.length > 0 && h("div.stage", null, figures), h("div.fields", null, searches(dataset, row), list)];
}

/** Opens the row at a position, if the page holds it; otherwise closes the dialog. */
export async function showRow(dataset, page, position, signal) {
  const brief = position !== null && page.rows[position - page.first];
  if (!brief) return closeRow();
  if (opened?.page === page && opened.position === position) return;
  const row = await readRow(dataset, brief._rowaddr, signal);
  signal.throwIfAborted();
  opened = { page, position };
  byId("row-title").textContent = `Row ${number(position + 1)}${page.total ? ` of ${number(page.total)}` : ""}`;
  byId("row-previous").disabled = position === 0;
  byId("row-next").disabled = !page.hasMore && position === page.first + page.rows.length - 1;
  refill(byId("row-body"), body(dataset, row, position));
  if (!dialog.open) dialog.showModal();
}

export function closeRow() {
  if (opened === null) return;
  dialog.close();
  byId("row-body").replaceChildren();
  document.querySelector(`[data-row="${opened.position}"]`)?.focus();
  opened = null;
}

const leave = () => go({ row: null });
byId("row-previous").addEventListener("click", () => go({ row: Math.max(currentPlace().row - 1, 0) }));
byId("row-next").addEventListener("click", () => go({ row: currentPlace().row + 1 }));
byId("row-close").addEventListener("click", leave);
dialog.addEventListener("cancel", leave);
dialog.addEventListener("click", (event) => event.target === dialog && leave());
