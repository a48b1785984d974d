// Writes SQL. Names and values get into a filter or a statement only through here.

import { kindOf } from "./columns.js";

const TOKEN = /'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|--.*|\/\*[\s\S]*?\*\/|[\p{L}\p{M}\p{N}_@#$]+|[\s\S]/gu;
const PLAIN_NAME = /^[a-z_][a-z0-9_]*$/;
const KEYWORDS =
  `all and array as between case cast current_date current_timestamp distinct else end escape exists false
  from ilike in interval is like not null or select then true when`.split(/\s+/);

const quoted = (mark, text) => mark + text.replaceAll(mark, mark + mark) + mark;

export const string = (text) => quoted("'", text);

/** A field's name as a statement may always write it. */
export const name = ({ path }) => path.map((part) => quoted('"', part)).join(".");

/** A field's name as someone would type it in a filter. */
export const filterName = ({ path }) =>
  path.map((part) => (PLAIN_NAME.test(part) && !KEYWORDS.includes(part) ? part : quoted("`", part))).join(".");

/** Spells a value that came from the server as JSON. */
export function literal(value, column) {
  switch (kindOf(column)) {
    case "text":
      return string(value);
    case "date":
      return `DATE ${string(value)}`;
    case "timestamp":
      return `TIMESTAMP${/\.\d{7}/.test(value) ? "(9)" : ""} ${string(value)}`;
    default:
      return /^(NaN|-?Infinity)$/.test(value) ? `CAST(${string(value)} AS DOUBLE)` : String(value);
  }
}

export const equals = (field, value) =>
  `${filterName(field)} ${value === null ? "IS NULL" : `= ${literal(value, field)}`}`;

export const between = (field, low, high) =>
  `${filterName(field)} BETWEEN ${literal(low, field)} AND ${literal(high, field)}`;

/** Without comments or a final semicolon, which would swallow or cut off what is put after them. */
const tokensOf = (filter) =>
  (filter.match(TOKEN) ?? []).filter((token) => token !== ";").map((token) => (/^(--|\/\*)/.test(token) ? " " : token));

/** Double quotes in a filter make names, or else strings throughout. In a statement they always make names. */
function withoutDoubleQuotedStrings(tokens, columns) {
  const text = (token) => token.slice(1, -1).replaceAll('""', '"');
  const words = tokens.filter((token) => token.trim());
  const names = ["_rowid", "_rowaddr", ...columns.map((column) => column.name)];
  const isName = (word, i) => word[0] === '"' && (names.includes(text(word)) || words[i - 1] === ".");
  return words.some(isName) ? tokens : tokens.map((token) => (token[0] === '"' ? string(text(token)) : token));
}

/** The parts of a filter between its outermost ANDs. */
export function termsOf(filter) {
  const tokens = tokensOf(filter ?? "");
  const terms = [""];
  let depth = 0;
  for (const token of tokens) {
    if (/^([([]|case)$/i.test(token)) depth++;
    if (/^([)\]]|end)$/i.test(token)) depth = Math.max(depth - 1, 0);
    if (depth === 0 && /^or$/i.test(token)) return [`(${tokens.join("").trim()})`];
    if (depth === 0 && /^and$/i.test(token)) terms.push("");
    else terms[terms.length - 1] += token;
  }
  return terms.map((term) => term.trim()).filter(Boolean);
}

/** The filter with a condition added, or taken out if it has it already. */
export function toggled(filter, condition) {
  const terms = termsOf(filter);
  return (terms.includes(condition) ? terms.filter((term) => term !== condition) : [...terms, condition]).join(" AND ");
}

/** A statement over the rows of a dataset's version that pass a filter, and `condition` too. */
export function select(items, { dataset, version, columns }, filter, { condition, rest } = {}) {
  const where = filter && withoutDoubleQuotedStrings(tokensOf(filter), columns).join("").trim();
  const conditions = where && condition ? `(${where}) AND ${condition}` : where || condition;
  const from = `FROM ${quoted('"', dataset)} FOR VERSION AS OF ${version}`;
  return [`SELECT ${items.join(", ")}`, from, conditions && `WHERE ${conditions}`, rest].filter(Boolean).join(" ");
}
