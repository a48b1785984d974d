// The heading, toolbar and pager. They are updated in place, so that the keyboard's focus survives.

import { notableVersions } from "./about.js";
import { byId, h } from "./dom.js";
import { count, moment, number } from "./format.js";
import { galleryColumns, isText } from "./gallery.js";
import { addressWith, currentPlace, go, PAGE_SIZE } from "./place.js";

const VIEW_NAMES = { gallery: "Gallery", table: "Table", schema: "Schema", versions: "Versions" };

const option = (value, label) => h("option", { value }, label);

export function hideControls() {
  for (const id of ["heading", "toolbar", "pager"]) byId(id).hidden = true;
}

export function showHeading(dataset, views, current) {
  byId("heading").hidden = false;
  byId("name").textContent = dataset.dataset;
  byId("facts").textContent = [
    count(dataset.rows, "row"),
    count(dataset.columns.length, "column"),
    count(dataset.fragments, "fragment"),
    `committed ${moment(dataset.timestamp)}`,
  ].join(" · ");

  const tabs = byId("views");
  const hadFocus = tabs.contains(document.activeElement);
  tabs.replaceChildren(
    ...views.map((view) =>
      h("a", { href: addressWith({ view }), "aria-current": view === current && "page" }, VIEW_NAMES[view]),
    ),
  );
  if (hadFocus) tabs.querySelector("[aria-current]").focus();
}

export function showVersions(dataset, versions, place) {
  const options = notableVersions(versions, dataset.version).map(({ version, tags }) =>
    option(version, [`Version ${version}`, ...(tags ?? [])].join(" · ")),
  );
  byId("version").replaceChildren(
    option("", place.version ? "Latest" : `Latest (version ${dataset.version})`),
    ...options,
  );
  byId("version").value = place.version ? dataset.version : "";
}

function exampleFilter({ columns }) {
  const plain = columns.filter(({ name }) => /^[a-z_]\w*$/.test(name));
  const [text, integer] = [plain.find(isText), plain.find(({ type }) => /^u?int/.test(type))];
  const example = [integer && `${integer.name} > 10`, text && `${text.name} LIKE '%a%'`].filter(Boolean).join(" AND ");
  return example ? `Filter with SQL, as in ${example}` : "Filter with SQL";
}

export function showToolbar(dataset, place, galleryColumn) {
  byId("toolbar").hidden = false;
  byId("filter").placeholder = exampleFilter(dataset);
  byId("filter").value = place.filter ?? "";
  const choices = galleryColumns(dataset);
  byId("column").hidden = !galleryColumn || choices.length < 2;
  byId("column").replaceChildren(...choices.map(({ name }) => option(name, name)));
  byId("column").value = galleryColumn?.name;
}

export function showPager({ rows, first, hasMore, total }, place) {
  const pages = total === null ? null : Math.ceil(total / PAGE_SIZE);
  const span = `${number(first + 1)}–${number(first + rows.length)}`;
  const whole = total === null ? `more than ${number(first + rows.length)}` : number(total);
  byId("pager").hidden = rows.length === 0;
  byId("shown").textContent = `Rows ${span} of ${whole}${place.filter ? " that match" : ""}`;
  byId("page").value = place.page;
  byId("page").max = pages ?? "";
  byId("pages").textContent = pages === null ? "" : `of ${number(pages)}`;
  byId("previous").disabled = place.page === 1;
  byId("next").disabled = !hasMore;
}

function onSubmit(id, changes) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    go(changes());
  });
}

onSubmit("toolbar", () => ({ filter: byId("filter").value.trim(), page: 1 }));
onSubmit("pager", () => ({ page: byId("page").valueAsNumber }));
byId("version").addEventListener("change", ({ target }) => go({ version: target.value, page: 1 }));
byId("column").addEventListener("change", ({ target }) => go({ column: target.value }));
byId("previous").addEventListener("click", () => go({ page: Math.max(currentPlace().page - 1, 1) }));
byId("next").addEventListener("click", () => go({ page: currentPlace().page + 1 }));
