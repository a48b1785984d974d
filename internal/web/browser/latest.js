// "Latest" is looked up when a view is opened, and then held, so that pages and rows do not shift under their reader.

import { describe } from "./api.js";
import { byId } from "./dom.js";
import { number } from "./format.js";
import { viewOf } from "./place.js";

let held = null;

export const identity = ({ dataset, version, snapshot }) => JSON.stringify([dataset, version, snapshot]);

export const isHeld = (place) => held?.view === viewOf(place);

export function release() {
  held = null;
  byId("newer").hidden = true;
}

export const redraw = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** Opens an address as a new view, also if it is the one that is open. */
export function openAfresh(address = location.hash) {
  release();
  if (address === location.hash) redraw();
  else location.hash = address;
}

/** Resolves to the description of the version that a place shows. */
export async function hold(place, signal) {
  if (!isHeld(place)) {
    release();
    const dataset = await describe({ dataset: place.dataset, version: place.version }, signal);
    signal.throwIfAborted();
    held = { view: viewOf(place), dataset, followsLatest: !place.version };
  }
  return held.dataset;
}

async function newsOf(dataset) {
  try {
    const latest = await describe({ dataset: dataset.dataset });
    if (identity(latest) === identity(dataset)) return null;
    if (latest.version <= dataset.version) return "This dataset was dropped and made again.";
    return `A newer version is there: ${number(latest.version)}. You are reading version ${number(dataset.version)}.`;
  } catch (failure) {
    if (failure.reason === "DATASET_NOT_FOUND") return "This dataset was dropped.";
    throw failure;
  }
}

/** Says so if the held version is no longer the latest. Resolves to whether that is news. */
export async function checkForNewer() {
  const asked = held;
  if (!asked?.followsLatest) return false;
  const news = await newsOf(asked.dataset);
  if (asked !== held || !news || news === asked.news) return false;
  asked.news = news;
  byId("newer").hidden = false;
  byId("news").textContent = news;
  return true;
}

export const heldDataset = () => held?.dataset;

export const isBehind = () => Boolean(held?.news);

byId("show-latest").addEventListener("click", () => openAfresh());
