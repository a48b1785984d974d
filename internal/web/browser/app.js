// Draws whatever the address bar names, and fetches only what the last drawing did not.

import "./keyboard.js";
import { listDatasets, listVersions } from "./api.js";
import { holdsBlobs } from "./columns.js";
import { hideControls, hideRowControls, showHeading, showPager } from "./controls.js";
import { offerCode } from "./copy.js";
import { countRows } from "./counts.js";
import { byId, refill, scrollers } from "./dom.js";
import { hideFacets, showFacets } from "./facets.js";
import { cardColumns, galleryColumns, galleryView } from "./gallery.js";
import { hold, identity, isHeld, openAfresh, release } from "./latest.js";
import { failed, noDatasets, noRows } from "./notice.js";
import { LINK_SECONDS, readPage } from "./page.js";
import { addressOf, currentPlace, PAGE_SIZE, viewOf } from "./place.js";
import { closeRow, showRow } from "./row.js";
import { schemaView } from "./schema.js";
import { showDatasets } from "./sidebar.js";
import { tableView } from "./table.js";
import { showToolbar } from "./toolbar.js";
import { versionsView } from "./versions.js";
import { listNames, listRecentVersions, lookAround } from "./watch.js";

const content = byId("content");
let drawing = new AbortController();
let drawn = {};
let lastPage = null;
let lastTotal = null;

/** Content with the same key keeps its scroll position, and is built again only in a new `edition`. */
function show(build, key = null, edition = null) {
  const isSame = key !== null && key === drawn.key;
  if (isSame && edition === drawn.edition) return;
  drawn = { key, edition };
  const tops = scrollers().map(({ scrollTop }) => (isSame ? scrollTop : 0));
  refill(content, build());
  for (const [i, scroller] of scrollers().entries()) scroller.scrollTo(0, tops[i] ?? 0);
}

/** The last page is kept while its links have half of their life left. */
async function pageAt(dataset, place, columns, signal) {
  const key = JSON.stringify([identity(dataset), viewOf(place), place.page, columns.map(({ name }) => name)]);
  if (lastPage?.key !== key || Date.now() > lastPage.readAt + LINK_SECONDS * 500) {
    const page = await readPage(dataset, place, columns, signal);
    signal.throwIfAborted();
    lastPage = { ...page, key, readAt: Date.now() };
  }
  return lastPage;
}

/** Fills in the pager's total, which the rows do not wait for. */
async function countPages(dataset, page, place, signal) {
  const key = JSON.stringify([identity(dataset), place.filter]);
  if (lastTotal?.key !== key) lastTotal = { key, rows: await countRows(dataset, place.filter, signal) };
  signal.throwIfAborted();
  page.total = lastTotal.rows;
  showPager(page, place);
}

async function drawRows(dataset, place, view, signal) {
  const choices = view === "gallery" ? galleryColumns(dataset) : [];
  const column = choices.find(({ name }) => name === place.column) ?? choices[0];
  showToolbar(dataset, place, column);

  const page = await pageAt(dataset, place, column ? cardColumns(dataset, column) : dataset.columns, signal);
  const build = () => (column ? galleryView(dataset, page, column) : tableView(dataset, page, place));
  show(page.rows.length > 0 ? build : () => noRows(place), page.key, page.readAt);
  showPager(page, place);
  offerCode(dataset, place, page.nearest);
  showFacets(dataset, place);
  if (page.total === null && !place.similar) countPages(dataset, page, place, signal).catch(console.warn);
  await showRow(dataset, page, place.row, signal);
}

async function drawVersions(dataset, place, signal) {
  const { versions } = await listVersions(dataset, place.page * PAGE_SIZE + 1, signal);
  signal.throwIfAborted();
  const key = `versions ${identity(dataset)} ${place.page}`;
  show(() => versionsView(dataset, versions, place.page), key, JSON.stringify(versions));
}

async function drawDataset(place, signal) {
  const isNew = !isHeld(place);
  const dataset = await hold(place, signal).catch((failure) => {
    if (!signal.aborted) hideControls();
    throw failure;
  });
  const views = [...(galleryColumns(dataset).length > 0 ? ["gallery"] : []), "table", "schema", "versions"];
  const usual = dataset.columns.some(holdsBlobs) ? "gallery" : "table";
  const view = views.includes(place.view) ? place.view : usual;
  showHeading(dataset, views, view);
  if (isNew) listRecentVersions(dataset, place);
  else lookAround();

  if (view === "gallery" || view === "table") return drawRows(dataset, place, view, signal);
  closeRow();
  hideRowControls();
  hideFacets();
  if (view === "schema") return show(() => schemaView(dataset), `schema ${identity(dataset)}`);
  return drawVersions(dataset, place, signal);
}

async function drawFirstDataset(signal) {
  const names = await listDatasets(signal);
  release();
  showDatasets(names);
  closeRow();
  hideControls();
  hideFacets();
  if (names.length > 0) location.replace(addressOf({ dataset: names[0] }));
  else show(noDatasets);
}

async function draw() {
  drawing.abort();
  drawing = new AbortController();
  const { signal } = drawing;
  const place = currentPlace();
  document.title = place.dataset ? `${place.dataset} · lance-flight` : "lance-flight";
  content.ariaBusy = "true";
  if (place.dataset && !isHeld(place)) listNames();
  try {
    await (place.dataset ? drawDataset(place, signal) : drawFirstDataset(signal));
  } catch (failure) {
    if (signal.aborted) return;
    closeRow();
    hideFacets();
    offerCode(null);
    byId("pager").hidden = true;
    show(() => failed(failure, place, () => openAfresh()));
  } finally {
    if (!signal.aborted) content.ariaBusy = "false";
  }
}

addEventListener("hashchange", draw);
draw();
