import { blobsOf, readError } from "./blob.js";
import { isSortable } from "./columns.js";
import { h, table } from "./dom.js";
import { number, rounded } from "./format.js";
import { preview } from "./media.js";
import { addressWith, go, reorder } from "./place.js";
import { BRIEF, isNumber, valueNode } from "./value.js";

const BLOBS_PER_CELL = 3;

function cell(row, column, columns) {
  const value = row[column.name];
  const error = readError(row, columns);
  if (error && column.blob && value === null) return h("td.problem", { title: error }, "Cannot read");
  const blobs = blobsOf(row, column, columns);
  if (blobs.length === 0) return h(isNumber(value) ? "td.number" : "td", null, valueNode(value, column, BRIEF));
  const more = blobs.length - BLOBS_PER_CELL;
  const shown = blobs.slice(0, BLOBS_PER_CELL).map(preview);
  return h("td.blobs", null, h("div", null, shown, more > 0 && h("span.muted", null, `+${number(more)}`)));
}

/** A click listener that opens a row, unless the click was for a player, a link or selecting text. */
export const opensRow = (row) => (event) => {
  if (!event.target.closest("a, audio, video") && getSelection().isCollapsed) go({ row });
};

export function rowLink(row, ...label) {
  // The counts may have been shown or hidden since the link was made.
  const onclick = ({ currentTarget }) => currentTarget.setAttribute("href", addressWith({ row }));
  return h("a", { href: addressWith({ row }), "data-row": row, onclick }, ...label);
}

function heading(column, { sort, order }) {
  const type = h("small", null, column.blob ? "blob" : column.type);
  if (!isSortable(column)) return h("th", { scope: "col" }, column.name, type);
  const direction = sort === column.name && (order === "desc" ? "descending" : "ascending");
  const onclick = () => reorder({ sort: column.name, order: direction === "ascending" ? "desc" : null });
  const button = h("button.plain", { type: "button", onclick, "data-focus": `sort ${column.name}` }, column.name);
  return h("th", { scope: "col", "aria-sort": direction }, button, type);
}

export function tableView({ columns }, { rows, first, nearest }, place) {
  const headings = ["#", ...(nearest ? ["Distance"] : []), ...columns.map((column) => heading(column, place))];
  const lines = rows.map((row, i) =>
    h(
      "tr",
      { onclick: opensRow(first + i) },
      h("th", { scope: "row" }, rowLink(first + i, number(first + i + 1))),
      nearest && h("td.number", null, rounded(row._distance)),
      columns.map((column) => cell(row, column, columns)),
    ),
  );
  return h("div.sheet.rows", null, table(headings, lines));
}
