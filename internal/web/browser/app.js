// Draws whatever the address bar names, and fetches only what the last drawing did not.

import "./keyboard.js";
import { schemaView, versionsView } from "./about.js";
import { action, listDatasets } from "./api.js";
import { holdsBlobs } from "./blob.js";
import { hideControls, showHeading, showPager, showToolbar, showVersions } from "./controls.js";
import { byId } from "./dom.js";
import { galleryColumns, galleryView } from "./gallery.js";
import { failed, noDatasets, noRows } from "./notice.js";
import { readPage } from "./page.js";
import { addressOf, currentPlace } from "./place.js";
import { closeRow, showRow } from "./row.js";
import { showDatasets } from "./sidebar.js";
import { tableView } from "./table.js";

/** Well inside the life of the links in a page. */
const KEEP_MS = 10 * 60 * 1000;

const content = byId("content");
const kept = new Map();
let drawing = new AbortController();
let drawn = null;

/** Returns the last answer of a kind while its key stays the same, or else loads a new one. */
async function keep(kind, parts, signal, load) {
  const key = JSON.stringify(parts);
  const last = kept.get(kind);
  if (last?.key === key && Date.now() < last.until) return last.answer;
  const answer = await load();
  signal.throwIfAborted();
  kept.set(kind, { key, answer, until: Date.now() + KEEP_MS });
  return answer;
}

/** Leaves the content alone if it is built from the same things, so that opening a row keeps the scroll position. */
function show(build, sources = null) {
  if (sources && drawn && sources.every((source, i) => source === drawn[i])) return;
  drawn = sources;
  content.replaceChildren(build());
  content.scrollTo(0, 0);
}

async function drawRows(dataset, place, view, signal) {
  const choices = view === "gallery" ? galleryColumns(dataset) : [];
  const column = choices.find(({ name }) => name === place.column) ?? choices[0];
  showToolbar(dataset, place, column);

  const key = [dataset.dataset, dataset.version, dataset.snapshot, place.filter, place.page];
  const page = await keep("page", key, signal, () => readPage(dataset, place, signal));
  if (page.rows.length === 0) show(() => noRows(place));
  else show(() => (column ? galleryView(dataset, page, column) : tableView(dataset, page)), [page, column, place.view]);
  showPager(page, place);
  showRow(dataset, page, place.row);
}

async function drawDataset(place, signal) {
  const at = { dataset: place.dataset, version: place.version };
  const dataset = await keep("dataset", at, signal, () => action("describe", at, signal)).catch((failure) => {
    if (!signal.aborted) hideControls();
    throw failure;
  });
  const views = [...(galleryColumns(dataset).length > 0 ? ["gallery"] : []), "table", "schema", "versions"];
  const usual = dataset.columns.some(holdsBlobs) ? "gallery" : "table";
  const view = views.includes(place.view) ? place.view : usual;
  showHeading(dataset, views, view);

  // A long history takes a while to list, and the rows do not wait for it.
  showVersions(dataset, [dataset], place);
  const history = keep("versions", [dataset.dataset, dataset.version, dataset.snapshot], signal, () =>
    action("list_versions", { dataset: place.dataset }, signal),
  );
  history.then(({ versions }) => showVersions(dataset, versions, place), console.warn);

  if (view === "gallery" || view === "table") return drawRows(dataset, place, view, signal);
  closeRow();
  byId("toolbar").hidden = byId("pager").hidden = true;
  if (view === "schema") return show(() => schemaView(dataset));
  const { versions } = await history;
  show(() => versionsView(dataset, versions));
}

async function draw() {
  drawing.abort();
  drawing = new AbortController();
  const { signal } = drawing;
  const place = currentPlace();
  document.title = place.dataset ? `${place.dataset} · lance-flight` : "lance-flight";
  content.ariaBusy = "true";
  try {
    const names = await keep("names", [], signal, listDatasets);
    showDatasets(names);
    if (place.dataset) return await drawDataset(place, signal);
    closeRow();
    hideControls();
    if (names.length > 0) location.replace(addressOf({ dataset: names[0] }));
    else show(noDatasets);
  } catch (failure) {
    if (signal.aborted) return;
    closeRow();
    byId("pager").hidden = true;
    show(() => failed(failure, place, retry));
  } finally {
    if (!signal.aborted) content.ariaBusy = "false";
  }
}

function retry() {
  kept.clear();
  draw();
}

addEventListener("hashchange", draw);
draw();
