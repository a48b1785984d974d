import { h, table } from "./dom.js";
import { count, number } from "./format.js";

function fieldRows(column, parents, key) {
  const path = [...parents, column.name];
  const name = h("td", null, column.name, key.includes(path.join(".")) && h("span.chip.key", null, "primary key"));
  name.style.paddingLeft = `${1 + 1.5 * parents.length}rem`;
  const type = column.blob ? h("span.chip", null, "blob") : h("code", null, column.type);
  const classes = column.classes && h("span.chip.key", null, count(column.classes.length, "class name"));
  const children = column.blob ? [] : (column.children ?? []);
  return [
    h("tr", null, name, h("td", null, type, classes), h("td.muted", null, column.nullable ? "yes" : "no")),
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
