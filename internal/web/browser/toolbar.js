// The filter box, and the controls that choose the rows' order.

import { fieldsOf, isSortable, isText, kindOf } from "./columns.js";
import { byId, h, option } from "./dom.js";
import { galleryColumns } from "./gallery.js";
import { openAfresh } from "./latest.js";
import { addressWith, currentPlace, go, reorder, UNORDERED, viewOf } from "./place.js";

const SORT = "sort ";

let shownView = null;

function exampleFilter({ columns }) {
  const plain = columns.filter(({ name }) => /^[a-z_]\w*$/.test(name));
  const text = plain.find(isText);
  const integer = plain.find((column) => kindOf(column) === "integer");
  const example = [integer && `${integer.name} > 10`, text && `${text.name} LIKE '%a%'`].filter(Boolean).join(" AND ");
  return example ? `Filter with SQL, as in ${example}` : "Filter with SQL";
}

function showOrder({ columns }, { sort, order, shuffle, similar }) {
  const sorts = fieldsOf(columns)
    .filter(isSortable)
    .map(({ label }) => option(SORT + label, `By ${label}`));
  byId("order").replaceChildren(
    option("", "Table order"),
    option("shuffle", "Shuffled"),
    ...(similar ? [option("similar", `Similar ${similar}`)] : []),
    h("optgroup", { label: "Sorted" }, sorts),
  );
  byId("order").value = (similar && "similar") || (shuffle && "shuffle") || (sort && SORT + sort) || "";
  byId("reshuffle").hidden = !shuffle;
  byId("direction").hidden = !sort;
  byId("direction").textContent = order === "desc" ? "↓ Descending" : "↑ Ascending";
}

export function showToolbar(dataset, place, galleryColumn) {
  byId("toolbar").hidden = false;
  byId("filter").placeholder = exampleFilter(dataset);
  // Turning a page, or coming back to the tab, keeps what is half typed.
  if (shownView !== viewOf(place)) byId("filter").value = place.filter ?? "";
  shownView = viewOf(place);
  byId("reset").hidden = !(place.filter || place.sort || place.shuffle || place.similar);
  showOrder(dataset, place);

  const choices = galleryColumns(dataset);
  byId("column").hidden = !galleryColumn || choices.length < 2;
  byId("column").replaceChildren(...choices.map(({ name }) => option(name, name)));
  byId("column").value = galleryColumn?.name;
}

const shuffle = () => reorder({ shuffle: 1 + Math.floor(Math.random() * 999_999) });

byId("toolbar").addEventListener("submit", (event) => {
  event.preventDefault();
  openAfresh(addressWith({ filter: byId("filter").value.trim(), page: 1 }));
});
byId("order").addEventListener("change", ({ target }) =>
  target.value === "shuffle" ? shuffle() : reorder({ sort: target.value.slice(SORT.length) }),
);
byId("direction").addEventListener("click", () =>
  go({ order: currentPlace().order === "desc" ? null : "desc", page: 1 }),
);
byId("reshuffle").addEventListener("click", shuffle);
byId("reset").addEventListener("click", () => go({ ...UNORDERED, filter: null, page: 1 }));
byId("column").addEventListener("change", ({ target }) => go({ column: target.value }));
