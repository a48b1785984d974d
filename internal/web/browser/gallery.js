import { blobsIn, holdsBlobs, isBinary, readError } from "./blob.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { media, noMedia } from "./media.js";
import { opensRow, rowLink } from "./table.js";
import { BRIEF, textOf } from "./value.js";

const LIKELY_TITLE = /title|caption|label|name|text|path/i;

export const isText = (column) => !column.blob && /^(large_?)?(string|utf8)$/.test(column.type);

export const galleryColumns = ({ columns }) => [...columns.filter(holdsBlobs), ...columns.filter(isBinary)];

export function galleryView({ columns }, { rows, first }, shown) {
  const texts = columns.filter(isText);
  const title = texts.find((column) => LIKELY_TITLE.test(column.name)) ?? texts[0];
  const notes = columns.filter((column) => column !== title && !column.blob && !isBinary(column) && !column.children);

  const cards = rows.map((row, i) => {
    const [blob] = blobsIn(row[shown.name], shown);
    const heading =
      (title && row[title.name] && textOf(row[title.name], title, BRIEF)) || `Row ${number(first + i + 1)}`;
    const facts = notes
      .filter((column) => row[column.name] != null && typeof row[column.name] !== "object")
      .slice(0, 3)
      .map((column) =>
        h("span", null, h("span.muted", null, `${column.name} `), textOf(row[column.name], column, BRIEF)),
      );
    return h(
      "li.card",
      { onclick: opensRow(first + i) },
      blob ? media(blob) : noMedia(textOf(row[shown.name], shown, BRIEF), readError(row, columns)),
      h("div.caption", null, rowLink(first + i, heading), h("p", null, facts)),
    );
  });
  return h("ul.gallery", null, cards);
}
