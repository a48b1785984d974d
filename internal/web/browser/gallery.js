import { blobsOf, readError } from "./blob.js";
import { fieldsOf, holdsBlobs, isBinary, isSortable, isText } from "./columns.js";
import { h } from "./dom.js";
import { nameColumn } from "./files.js";
import { number, rounded } from "./format.js";
import { noMedia, preview } from "./media.js";
import { currentPlace } from "./place.js";
import { opensRow, rowLink } from "./table.js";
import { BRIEF, textOf } from "./value.js";

const LIKELY_LABEL = /title|caption|label|class|^(cls|txt)$/i;
const LIKELY_TITLE = /name|text/i;
const FACTS_SHOWN = 3;
const FACTS_READ = 8;

/** Hugging Face keeps a picture as a struct of `bytes` and `path`. */
const holdsBytes = (column) => !holdsBlobs(column) && fieldsOf([column]).some(isBinary);

export const galleryColumns = ({ columns }) => [...columns.filter(holdsBlobs), ...columns.filter(holdsBytes)];

const isLabel = ({ name, classes }) => Boolean(classes) || LIKELY_LABEL.test(name);

/** Gives columns their parts on a card. The facts start with the one that the rows are sorted by, and then labels. */
function partsOf(columns, shown) {
  const file = nameColumn(shown, columns);
  const others = columns.filter((column) => column !== file && isSortable(column));
  const texts = others.filter((column) => isText(column) || column.classes);
  const title = texts.find(isLabel) ?? texts.find(({ name }) => LIKELY_TITLE.test(name)) ?? (file ? null : texts[0]);
  const isSorted = ({ name }) => name === currentPlace().sort;
  const facts = others
    .filter((column) => column !== title)
    .sort((a, b) => isSorted(b) - isSorted(a) || isLabel(b) - isLabel(a));
  return { file, title, facts: facts.slice(0, FACTS_READ) };
}

/** The columns that cards need, which spares a page its vectors and its other blobs. */
export function cardColumns({ columns }, shown) {
  const { file, title, facts } = partsOf(columns, shown);
  return [shown, file, title, ...facts].filter(Boolean);
}

const fact = (name, text) => h("span", null, h("span.muted", null, `${name} `), text);

function caption(row, position, { file, title, facts }, blob) {
  const label = title && row[title.name] !== null && textOf(row[title.name], title, BRIEF);
  const name = typeof row[file?.name] === "string" ? row[file.name] : blob?.file;
  const path = name && h("span.path", { title: name }, h("bdi", null, name));
  const brief = (column) => textOf(column.classes ? row[column.name] : rounded(row[column.name]), column, BRIEF);
  const known = facts.filter((column) => row[column.name] !== null).slice(0, FACTS_SHOWN);
  return h(
    "div.caption",
    null,
    rowLink(position, label || path || `Row ${number(position + 1)}`),
    Boolean(label && path) && path,
    h(
      "p",
      null,
      "_distance" in row && fact("distance", rounded(row._distance)),
      known.map((column) => fact(column.name, brief(column))),
    ),
  );
}

export function galleryView({ columns }, { rows, first }, shown) {
  const parts = partsOf(columns, shown);
  const cards = rows.map((row, i) => {
    const [blob] = blobsOf(row, shown, columns);
    return h(
      "li.card",
      { onclick: opensRow(first + i) },
      blob ? preview(blob) : noMedia(textOf(row[shown.name], shown, BRIEF), readError(row, columns)),
      caption(row, first + i, parts, blob),
    );
  });
  return h("ul.gallery", null, cards);
}
