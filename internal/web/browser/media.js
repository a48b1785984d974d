import { inspect } from "./blob.js";
import { h, whenVisible } from "./dom.js";
import { byteSize } from "./format.js";

const TEXT_PREVIEW_BYTES = 4096;

export const summary = ({ type, size }) => [type, size !== undefined && byteSize(size)].filter(Boolean).join(" · ");

const tile = (title, detail) => h("div.tile", null, h("strong", null, title), h("span", null, detail));

function fileTile(details) {
  if (details.size === 0) return tile("Empty", "0 B");
  const subtype = details.type.split(/[/;]/)[1] ?? "octet-stream";
  const title = subtype === "octet-stream" ? "BINARY" : subtype.replace(/^x-/, "").toUpperCase();
  return tile(title, details.size === undefined ? "" : byteSize(details.size));
}

async function textPreview(source) {
  const response = await fetch(source, { headers: { Range: `bytes=0-${TEXT_PREVIEW_BYTES - 1}` } });
  return h("pre", null, await response.text());
}

function player(blob, details) {
  const { source: src, type, presigned } = details;
  const onerror = (event) => event.target.replaceWith(fileTile(details));
  const playable = { src, controls: true, preload: "metadata", "aria-label": blob.path, onerror };
  if (details.size === 0) return fileTile(details);
  if (type.startsWith("image/")) return h("img", { src, alt: blob.path, decoding: "async", onerror });
  if (type.startsWith("video/")) return h("video", { ...playable, playsinline: true });
  if (type.startsWith("audio/")) return h("audio", playable);
  return type === "text/plain" && !presigned ? textPreview(src) : fileTile(details);
}

/** Shows or plays a blob. Nothing is fetched until it scrolls near the screen. */
export function media(blob, onDetails) {
  const frame = h("div.media");
  whenVisible(frame, async () => {
    try {
      const details = await inspect(blob);
      onDetails?.(details);
      frame.append(await player(blob, details));
    } catch (failure) {
      frame.append(tile("Cannot load", failure.message));
    }
  });
  return frame;
}

/** Stands in for a cell that has nothing to show or play. */
export const noMedia = (text, error) =>
  h("div.media", { title: error }, error ? tile("Cannot read", error) : tile(text, ""));
