// The history of a dataset, a page at a time, newest first.

import { changesOf } from "./changes.js";
import { h, table } from "./dom.js";
import { moment, number } from "./format.js";
import { addressOf, addressWith, PAGE_SIZE } from "./place.js";

const HEADINGS = ["Version", "Committed", "Operation", "Rows", "Author", "Message", "Tags"];

function lines(dataset, entry, before) {
  const { version, timestamp, operation, rows, author, message, tags } = entry;
  const current = { "aria-current": version === dataset.version && "true" };
  const chips = tags.map((tag) => h("span.chip", null, tag));
  const facts = h(
    "tr",
    current,
    h("td", null, h("a", { href: addressOf({ dataset: dataset.dataset, version }) }, `Version ${version}`)),
    h("td", null, moment(timestamp)),
    h("td", null, operation),
    h("td", null, rows === null ? null : number(rows)),
    h("td", null, author),
    h("td.message", null, message),
    h("td", null, h("span.chips", null, chips)),
  );
  if (!before) return [facts];
  const changes = h("td", { colspan: HEADINGS.length }, changesOf(dataset.dataset, before, entry));
  return [facts, h("tr.changes", { ...current, "data-version": version }, changes)];
}

/** `versions` is oldest first, and reaches one past the page if there is an older one. */
export function versionsView(dataset, versions, page) {
  const listed = versions.toReversed().slice((page - 1) * PAGE_SIZE);
  const rows = listed.slice(0, PAGE_SIZE).flatMap((entry, i) => lines(dataset, entry, listed[i + 1]));
  const link = (label, to) => h("a.button", { href: addressWith({ page: to }), "data-focus": label }, label);
  return h(
    "div.about.history",
    null,
    h("div.sheet", null, table(HEADINGS, rows)),
    h("nav", null, page > 1 && link("Newer", page - 1), listed.length > PAGE_SIZE && link("Older", page + 1)),
  );
}
