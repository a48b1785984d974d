// Writes a view as Python and as a command line. Both read every page of it, and take their token from the environment.

import { anchorOf, orderBy } from "./order.js";
import * as sql from "./sql.js";

const LOOPBACK = /(?<=\/\/)(127\.0\.0\.1|localhost|\[::1\])(?=:)/;

/** JSON's escapes mean the same in Python. */
const pythonString = (text) => JSON.stringify(text);

function shellWord(word) {
  if (/^[\w./:+=-]+$/.test(word)) return word;
  const isPlainInDoubleQuotes = word.includes("'") && !/["$`\\!]/.test(word);
  return isPlainInDoubleQuotes ? `"${word}"` : `'${word.replaceAll("'", "'\\''")}'`;
}

function pythonRead(dataset, place, nearest) {
  const filter = place.filter && `filter=${pythonString(place.filter)}`;
  if (nearest) {
    const { address, version } = anchorOf(place);
    const column = pythonString(nearest.column);
    const source = `client.dataset(${pythonString(dataset.dataset)}, version=${BigInt(version)})`;
    return [
      `like = ${source}.scan([${column}], addresses=[${BigInt(address)}])`,
      `rows = dataset.search(${[column, "like[0][0].as_py()", `k=${nearest.k}`, filter].filter(Boolean).join(", ")})`,
    ];
  }
  const rest = orderBy(dataset, place);
  if (!rest) return [`rows = dataset.scan(${filter ?? ""})`];
  return [
    `order = client.sql(${pythonString(sql.select(["_rowaddr"], dataset, place.filter, { rest }))})`,
    'rows = dataset.scan(addresses=order["_rowaddr"].to_pylist())',
  ];
}

/** Python's client reads over HTTP too, and this page's address is one that is known to reach the server. */
export const python = (dataset, place, nearest) =>
  [
    "import lance_flight",
    "",
    `client = lance_flight.connect(${pythonString(new URL(".", location).href.slice(0, -1))})`,
    `dataset = client.dataset(${pythonString(dataset.dataset)}, version=${dataset.version})`,
    ...pythonRead(dataset, place, nearest),
    "print(rows)",
  ].join("\n");

/** A statement would fetch a blob whole, and refuses a uint64 that does not fit a signed integer. */
const suitsStatement = ({ blob, type, children = [] }) =>
  !blob && !type.startsWith("uint64") && children.every(suitsStatement);

const itemsOf = ({ columns }) => [
  ...columns.filter(suitsStatement).map(({ name }) => sql.name({ path: [name] })),
  "_rowaddr",
];

function commandWords(dataset, place, nearest) {
  const which = ["--version", dataset.version, ...(place.filter ? ["--where", place.filter] : [])];
  if (nearest) return ["search", dataset.dataset, "-k", nearest.k, ...which];
  const rest = orderBy(dataset, place);
  return rest
    ? ["sql", sql.select(itemsOf(dataset), dataset, place.filter, { rest })]
    : ["scan", dataset.dataset, ...which];
}

/** The server names its Flight port as its own machine reaches it; others go by the host of this page. */
export function commandLine(dataset, place, nearest, flightURL) {
  const server = ["--server", flightURL.replace(LOOPBACK, location.hostname)];
  const target = nearest ? ["--", nearest.column, `[${nearest.vector.join(", ")}]`] : [];
  const words = ["lance-flight", ...commandWords(dataset, place, nearest), ...server, ...target];
  return words.map((word) => shellWord(String(word))).join(" ");
}
