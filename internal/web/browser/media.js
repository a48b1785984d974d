import { inspect } from "./blob.js";
import { h, whenVisible } from "./dom.js";
import { byteSize } from "./format.js";
import { queue } from "./queue.js";

const TEXT_PREVIEW_BYTES = 4096;

/** A picture that the server could not scale is shown in a tile only up to this size. */
const TILE_BYTES = 1 << 20;

// Tiles load a few at a time, so that the first show soon, and two of a browser's six connections stay free for rows.
const inTurn = queue(4);

export const summary = ({ type, size }) => `${type} · ${byteSize(size)}`;

const tile = (title, detail) => h("div.tile", null, h("strong", null, title), h("span", null, detail));

function fileTile(details) {
  if (details.size === 0) return tile("Empty", "0 B");
  const subtype = details.type.split(/[/;]/)[1] ?? "octet-stream";
  const title = subtype === "octet-stream" ? "BINARY" : subtype.replace(/^x-/, "").toUpperCase();
  return tile(title, byteSize(details.size));
}

async function textPreview(source) {
  const response = await fetch(source, { headers: { Range: `bytes=0-${TEXT_PREVIEW_BYTES - 1}` } });
  return h("pre", null, await response.text());
}

function player(blob, details, preload) {
  const { source: src, type } = details;
  const onerror = (event) => event.target.replaceWith(fileTile(details));
  const playable = { src, controls: true, preload, "aria-label": blob.path, onerror };
  const poster = preload === "none" && "assets/film.svg";
  if (details.size === 0) return fileTile(details);
  if (type.startsWith("image/")) return h("img", { src, alt: blob.path, decoding: "async", onerror });
  if (type.startsWith("video/")) return h("video", { ...playable, playsinline: true, poster });
  if (type.startsWith("audio/")) return h("audio", playable);
  return type === "text/plain" ? textPreview(src) : fileTile(details);
}

async function fill(frame, blob, build) {
  try {
    const node = await build(await inspect(blob));
    frame.append(node);
    await node.decode?.().catch(() => {}); // its error listener has replaced it
  } catch (failure) {
    frame.append(tile("Cannot load", failure.message));
  }
}

/** A blob in a card or a cell. Nothing is fetched until it scrolls near the screen, nor sound or video until played. */
export function preview(blob) {
  const frame = h("div.media");
  const build = (details) => {
    const isHeavy = details.type.startsWith("image/") && details.size > TILE_BYTES && !blob.embedded;
    return isHeavy ? fileTile(details) : player(blob, details, "none");
  };
  whenVisible(frame, () => inTurn(() => frame.isConnected && fill(frame, blob, build)));
  return frame;
}

/** A blob of the open row. */
export function original(blob, onDetails) {
  const frame = h("div.media");
  const build = (details) => {
    onDetails(details);
    return player(blob, details, "metadata");
  };
  whenVisible(frame, () => fill(frame, blob, build));
  return frame;
}

/** Stands in for a cell that has nothing to show or play. */
export const noMedia = (text, error) =>
  h("div.media", { title: error }, error ? tile("Cannot read", error) : tile(text, ""));
