// Keeps an open tab current: the names of datasets, the versions and their tags, and word of a newer version.

import { listDatasets, listVersions } from "./api.js";
import { showVersions } from "./controls.js";
import { scrollers } from "./dom.js";
import { checkForNewer, heldDataset, isBehind, openAfresh, redraw } from "./latest.js";
import { currentPlace } from "./place.js";
import { showDatasets } from "./sidebar.js";

const CHECK_EVERY_MS = 15_000;
const VERSIONS_IN_MENU = 100;

let lastAddress = location.hash;

// No view waits for what is fetched here. A failure that matters is met, and shown, by the view itself.

export function listNames() {
  showDatasets();
  listDatasets().then(showDatasets, console.warn);
}

async function fillVersionMenu(dataset) {
  const history = await listVersions(dataset, VERSIONS_IN_MENU).catch(console.warn);
  if (history && dataset === heldDataset()) showVersions(dataset, history, currentPlace());
}

export function listRecentVersions(dataset, place) {
  showVersions(dataset, { versions: [] }, place);
  fillVersionMenu(dataset);
}

export async function lookAround() {
  if (await checkForNewer().catch(console.warn)) fillVersionMenu(heldDataset());
}

function isBeingRead() {
  const { page, row } = currentPlace();
  const isScrolled = scrollers().some(({ scrollTop }) => scrollTop > 0);
  const isPlaying = [...document.querySelectorAll("audio, video")].some(({ paused }) => !paused);
  const isBusy = document.querySelector("dialog[open], #content :active, #content .diff");
  return page > 1 || row !== null || isScrolled || isPlaying || isBusy;
}

async function onReturn() {
  if (document.hidden || document.querySelector("input[type=password]")) return;
  await checkForNewer().catch(console.warn);
  const dataset = heldDataset();
  const mayHaveChanged = !dataset || isBehind() || currentPlace().version;
  if (mayHaveChanged && !isBeingRead()) return openAfresh();
  listNames();
  if (dataset) fillVersionMenu(dataset);
  redraw();
}

// A link to the view that is open changes no address, but it does ask for the latest.
document.addEventListener("click", (event) => {
  const link = event.target.closest("#datasets a, #views a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openAfresh(link.hash);
});
// So does entering the address that is open, which neither loads the page nor fires `hashchange`.
addEventListener("popstate", () => {
  if (location.hash === lastAddress) openAfresh();
  lastAddress = location.hash;
});
document.addEventListener("visibilitychange", onReturn);
addEventListener("focus", onReturn);
setInterval(() => document.hidden || lookAround(), CHECK_EVERY_MS);
