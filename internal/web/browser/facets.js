// The panel that says what is in each column. It starts after the rows are drawn, and asks only about what is in sight.

import { histogram, valueBars } from "./charts.js";
import { fieldsOf } from "./columns.js";
import { countField, isCountable } from "./counts.js";
import { byId, h, refill, whenVisible } from "./dom.js";
import { identity } from "./latest.js";
import { go } from "./place.js";
import { queue } from "./queue.js";

const panel = byId("counts");
const isWide = matchMedia("(width >= 64rem)");
const inTurn = queue(1);

let counting = new AbortController();
let shown = { version: null, filter: null, facets: [] };

const muted = (...content) => h("p.muted", null, ...content);

function chart(field, { distinct, values, bins, note }, countAnyway) {
  if (distinct) {
    const button = h("button.quiet", { type: "button", onclick: countAnyway, "data-focus": "anyway" }, "Count anyway");
    return muted("Values hardly repeat. ", button);
  }
  if (!bins && values.length === 0) return muted("No values");
  return [bins && histogram(field, bins), valueBars(field, values), note && muted(note)];
}

function load(facet, dataset, filter, signal, anyway = false) {
  const { field, body, heading } = facet;
  const count = async () => {
    signal.throwIfAborted();
    const counts = await countField(dataset, filter, field, anyway, signal);
    return chart(field, counts, () => load(facet, dataset, filter, signal, true));
  };
  body.ariaBusy = "true";
  whenVisible(body, async () => {
    const content = await inTurn(count).catch((failure) => h("p.problem", null, failure.message));
    if (signal.aborted) return;
    const hadFocus = body.contains(document.activeElement);
    refill(body, content);
    body.ariaBusy = "false";
    if (hadFocus && !body.contains(document.activeElement)) heading.focus();
  });
}

function facetOf(field) {
  const heading = h("summary", { title: field.label }, field.label);
  const body = h("div");
  return { field, heading, body, node: h("details.facet", { open: true, "data-column": field.label }, heading, body) };
}

export function hideFacets() {
  counting.abort();
  panel.hidden = true;
  byId("toggle-counts").ariaExpanded = "false";
}

export function showFacets(dataset, { counts, filter }) {
  // Identifiers tell the least, so they come last.
  const isKey = ({ label }) => label === "id" || dataset.primary_key.includes(label);
  const fields = fieldsOf(dataset.columns)
    .filter(isCountable)
    .sort((a, b) => isKey(a) - isKey(b));
  byId("toggle-counts").hidden = fields.length === 0;
  if (fields.length === 0 || (counts ? counts === "off" : !isWide.matches)) return hideFacets();
  panel.hidden = false;
  byId("toggle-counts").ariaExpanded = "true";

  const version = identity(dataset);
  if (!counting.signal.aborted && shown.version === version && shown.filter === filter) return;
  counting.abort();
  counting = new AbortController();
  // Under another filter the old bars stay until the new ones come, so the panel does not jump.
  if (shown.version !== version) {
    shown.facets = fields.map(facetOf);
    panel.replaceChildren(...shown.facets.map(({ node }) => node));
  }
  shown = { ...shown, version, filter };
  for (const facet of shown.facets) load(facet, dataset, filter, counting.signal);
}

byId("toggle-counts").addEventListener("click", () => go({ counts: panel.hidden ? "on" : "off" }));
