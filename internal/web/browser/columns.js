// What a dataset's columns hold, as far as the page treats them differently.

const KINDS = {
  text: /^(large_?)?(string|utf8)(_view)?$/,
  boolean: /^bool$/,
  integer: /^u?int\d+$/,
  float: /^float\d+$/,
  decimal: /^decimal\d*\(/,
  date: /^date\d+$/,
  timestamp: /^timestamp\[/,
  time: /^(time\d+|duration)\[/,
  binary: /^(large_?)?binary$/,
  vector: /^float\d+\[\d+\]$/,
  list: /^(large_)?list$/,
  struct: /^struct$/,
};

const SORTABLE = ["text", "boolean", "integer", "float", "decimal", "date", "timestamp", "time"];

export function kindOf({ type }) {
  const values = /^dictionary<values=(.+), indices=/.exec(type)?.[1] ?? type;
  return Object.keys(KINDS).find((kind) => KINDS[kind].test(values));
}

export const isText = (column) => kindOf(column) === "text";

export const isBinary = (column) => kindOf(column) === "binary";

export const isSortable = (column) => SORTABLE.includes(kindOf(column));

export const holdsBlobs = (column) => column.blob || (column.children ?? []).some(holdsBlobs);

/** Columns, with a struct's fields in its place. Each gains its `path`, and that with dots as its `label`. */
export function fieldsOf(columns, parents = []) {
  return columns.flatMap((column) => {
    const path = [...parents, column.name];
    if (kindOf(column) === "struct") return fieldsOf(column.children ?? [], path);
    return { ...column, path, label: path.join(".") };
  });
}

/** Gives `classes` to each integer column or field that Hugging Face calls a ClassLabel. */
export function nameClasses(column, feature = column.feature) {
  if (feature == null) return;
  if (kindOf(column) === "integer" && Array.isArray(feature.names)) column.classes = feature.names;
  for (const child of column.children ?? []) {
    const inner = kindOf(column) === "struct" ? feature[child.name] : (feature.feature ?? feature[0]);
    nameClasses(child, inner ?? null);
  }
}
