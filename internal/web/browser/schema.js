// The views that describe a dataset rather than show its rows.

import { h, table } from "./dom.js";
import { count, moment, number } from "./format.js";
import { addressOf } from "./place.js";

const MAX_VERSIONS = 500;

function fieldRows(column, parents, key) {
  const path = [...parents, column.name];
  const name = h("td", null, column.name, key.includes(path.join(".")) && h("span.chip.key", null, "primary key"));
  name.style.paddingLeft = `${1 + 1.5 * parents.length}rem`;
  const type = column.blob ? h("span.chip", null, "blob") : h("code", null, column.type);
  const children = column.blob ? [] : (column.children ?? []);
  return [
    h("tr", null, name, h("td", null, type), h("td.muted", null, column.nullable ? "yes" : "no")),
    ...children.flatMap((child) => fieldRows(child, path, key)),
  ];
}

export function schemaView(dataset) {
  const facts = [
    ["File format", `Lance ${dataset.data_storage_version}`],
    ["Deleted rows", number(dataset.deleted_rows)],
    ["Stable row ids", dataset.stable_row_ids ? "yes" : "no"],
    ["Indexes", dataset.indexes?.join(", ") || "none"],
    ...Object.entries(dataset.bases ?? {}).map(([name, url]) => [`Base ${name}`, url]),
  ];
  const fields = dataset.columns.flatMap((column) => fieldRows(column, [], dataset.primary_key));
  const storage = facts.map(([name, value]) => h("tr", null, h("td.muted", null, name), h("td", null, value)));
  return h(
    "div.about",
    null,
    h("div.sheet", null, table(["Column", "Type", "Nullable"], fields)),
    h("div.sheet", null, table(["Storage", ""], storage)),
  );
}

/** The newest versions, and any older one that is tagged or being shown; newest first. */
export const notableVersions = (versions, shown) =>
  versions.toReversed().filter(({ version, tags }, i) => i < MAX_VERSIONS || version === shown || tags?.length > 0);

export function versionsView({ dataset, version: shown }, versions) {
  const listed = notableVersions(versions, shown);
  const lines = listed.map(({ version, timestamp, operation, rows, author, message, tags }) =>
    h(
      "tr",
      { "aria-current": version === shown && "true" },
      h("td", null, h("a", { href: addressOf({ dataset, version }) }, `Version ${version}`)),
      h("td", null, moment(timestamp)),
      h("td", null, operation),
      h("td", null, rows === null ? null : number(rows)),
      h("td", null, author),
      h("td.message", null, message),
      h(
        "td",
        null,
        h(
          "span.chips",
          null,
          (tags ?? []).map((tag) => h("span.chip", null, tag)),
        ),
      ),
    ),
  );
  const older = versions.length - listed.length;
  return h(
    "div.about.history",
    null,
    h("div.sheet", null, table(["Version", "Committed", "Operation", "Rows", "Author", "Message", "Tags"], lines)),
    older > 0 &&
      h("p.muted", null, `${count(older, "older version")} not listed. Add version=N to the address to open one.`),
  );
}
