import { blobsIn, readError } from "./blob.js";
import { h, table } from "./dom.js";
import { number } from "./format.js";
import { media } from "./media.js";
import { addressWith, go } from "./place.js";
import { BRIEF, isNumber, valueNode } from "./value.js";

const BLOBS_PER_CELL = 3;

function cell(value, column, error) {
  if (error && column.blob && value === null) return h("td.problem", { title: error }, "Cannot read");
  const blobs = [...blobsIn(value, column)];
  if (blobs.length === 0) return h(isNumber(value) ? "td.number" : "td", null, valueNode(value, column, BRIEF));
  const more = blobs.length - BLOBS_PER_CELL;
  const shown = blobs.slice(0, BLOBS_PER_CELL).map((blob) => media(blob));
  return h("td.blobs", null, h("div", null, shown, more > 0 && h("span.muted", null, `+${number(more)}`)));
}

/** A click listener that opens a row, unless the click was for a player, a link or selecting text. */
export const opensRow = (row) => (event) => {
  if (!event.target.closest("a, audio, video") && getSelection().isCollapsed) go({ row });
};

export const rowLink = (row, ...label) => h("a", { href: addressWith({ row }), "data-row": row }, ...label);

export function tableView({ columns }, { rows, first }) {
  const headings = columns.map((column) => [column.name, h("small", null, column.blob ? "blob" : column.type)]);
  const lines = rows.map((row, i) =>
    h(
      "tr",
      { onclick: opensRow(first + i) },
      h("th", { scope: "row" }, rowLink(first + i, number(first + i + 1))),
      columns.map((column) => cell(row[column.name], column, readError(row, columns))),
    ),
  );
  return h("div.sheet.rows", null, table(["#", ...headings], lines));
}
