// What the page says when it has no rows to show.

import { hasToken, setToken } from "./api.js";
import { h } from "./dom.js";
import { addressOf, addressWith, UNORDERED } from "./place.js";

const TITLES = {
  DATASET_NOT_FOUND: "No such dataset",
  VERSION_NOT_FOUND: "No such version",
  FORBIDDEN: "You may not read this",
  UNREACHABLE: "The server does not answer",
  INCOMPLETE: "The server stopped answering",
  STORE_UNAVAILABLE: "The store does not answer",
  UNSUPPORTED: "The server cannot read this",
  CORRUPT: "This dataset is damaged",
};

const notice = (title, ...rest) => h("section.notice", null, h("h2", null, title), ...rest);
const wayOut = (label, href) => h("a.button", { href }, label);
const clearFilter = () => wayOut("Clear the filter", addressWith({ filter: null, page: 1 }));

export function noDatasets() {
  if (hasToken()) return notice("No datasets", h("p", null, "There are none that this token may read."));
  return notice(
    "No datasets yet",
    h("p", null, "Upload rows through Flight, or put a Lance dataset under the server's root. For sample media, run:"),
    h("pre", null, "lance-flight demo"),
  );
}

export function noRows({ filter, page }) {
  if (page > 1) return notice("Past the last row", wayOut("Go to the first page", addressWith({ page: 1 })));
  if (filter) return notice("No rows match", h("pre", null, filter), clearFilter());
  return notice("No rows", h("p", null, "This version of the dataset is empty."));
}

function tokenPrompt(retry) {
  const input = h("input", { type: "password", "aria-label": "Token", required: true, pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    retry();
  };
  const refused = hasToken();
  setToken(null);
  requestAnimationFrame(() => input.focus());
  return notice(
    "This server needs a token",
    refused
      ? h("p.problem", { role: "alert" }, "The server did not accept that token.")
      : h("p", null, "It is kept in this tab until you close it."),
    h("form", { onsubmit }, input, h("button.primary", { type: "submit" }, "Continue")),
  );
}

export function failed({ reason, message }, place, retry) {
  if (reason === "UNAUTHENTICATED") return tokenPrompt(retry);
  const cause = h("pre.problem", { role: "alert" }, message);
  if (reason === "BAD_REQUEST" && place.filter) return notice("That filter does not work", cause, clearFilter());
  if (reason === "BAD_ORDER" || (reason === "TOO_LARGE" && (place.sort || place.shuffle))) {
    const unordered = wayOut("Show the table's order", addressWith({ ...UNORDERED, page: 1 }));
    return notice("The rows cannot be put in that order", cause, unordered);
  }
  const again = reason === "VERSION_NOT_FOUND" ? "Show the latest version" : "Try again";
  const next =
    reason === "VERSION_NOT_FOUND" && place.version
      ? wayOut("Show the latest version", addressOf({ dataset: place.dataset }))
      : h("button", { type: "button", onclick: retry }, again);
  return notice(TITLES[reason] ?? "Something went wrong", cause, next);
}
