// The heading and the pager. They are updated in place, so that the keyboard's focus survives.

import { byId, h, option, refill } from "./dom.js";
import { count, moment, number } from "./format.js";
import { isBehind, openAfresh } from "./latest.js";
import { addressWith, currentPlace, go, PAGE_SIZE } from "./place.js";

const VIEW_NAMES = { gallery: "Gallery", table: "Table", schema: "Schema", versions: "Versions" };

export function hideRowControls() {
  for (const id of ["toolbar", "pager"]) byId(id).hidden = true;
}

export function hideControls() {
  byId("heading").hidden = true;
  hideRowControls();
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

  const tab = (view) => {
    // Pages of versions are not pages of rows.
    const href = addressWith([view, current].includes("versions") ? { view, page: 1 } : { view });
    return h("a", { href, "aria-current": view === current && "page", "data-focus": view }, VIEW_NAMES[view]);
  };
  refill(byId("views"), views.map(tab));
}

/** Lists the newest versions, and any older one that is tagged or being shown. */
export function showVersions(dataset, { versions, older_tags: olderTags = {} }, place) {
  const tags = new Map([[dataset.version, []], ...versions.map(({ version, tags }) => [version, tags])]);
  for (const [tag, version] of Object.entries(olderTags)) tags.set(version, [...(tags.get(version) ?? []), tag]);
  const label = (version) => [`Version ${version}`, ...tags.get(version)].join(" · ");
  const options = [...tags.keys()].sort((a, b) => b - a).map((version) => option(version, label(version)));

  const isLatest = !place.version && !isBehind();
  const latest = [`Latest (version ${dataset.version})`, ...tags.get(dataset.version)].join(" · ");
  byId("version").replaceChildren(option("", isLatest ? latest : "Latest"), ...options);
  byId("version").value = isLatest ? "" : dataset.version;
}

export function showPager({ rows, first, hasMore, total }, place) {
  const pages = total === null ? null : Math.ceil(total / PAGE_SIZE);
  const span = `${number(first + 1)}–${number(first + rows.length)}`;
  const whole = total === null ? `more than ${number(first + rows.length)}` : number(total);
  const which = place.similar ? ", nearest first" : place.filter ? " that match" : "";
  byId("pager").hidden = rows.length === 0;
  byId("shown").textContent = `Rows ${span} of ${whole}${which}`;
  const isBeingTyped = byId("page").matches(":focus") && byId("page").defaultValue === String(place.page);
  if (!isBeingTyped) byId("page").value = place.page;
  byId("page").defaultValue = place.page;
  byId("page").max = pages ?? "";
  byId("pages").textContent = pages === null ? "" : `of ${number(pages)}`;
  byId("previous").disabled = place.page === 1;
  byId("next").disabled = !hasMore;
}

byId("pager").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ page: byId("page").valueAsNumber });
});
byId("version").addEventListener("change", ({ target }) => openAfresh(addressWith({ version: target.value, page: 1 })));
byId("previous").addEventListener("click", () => go({ page: Math.max(currentPlace().page - 1, 1) }));
byId("next").addEventListener("click", () => go({ page: currentPlace().page + 1 }));
