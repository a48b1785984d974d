// What a row's file is called. The columns are those that `lance-flight get` looks in.

import { holdsBlobs, isBinary, isText } from "./columns.js";

const SHARD_KEY = "key";
const USUAL = [
  "path",
  "file_path",
  "filepath",
  "file_name",
  "filename",
  "file",
  "image_path",
  "name",
  SHARD_KEY,
  "uri",
];
const EXTENSIONS = { "image/jpeg": "jpg", "audio/mpeg": "mp3", "text/plain": "txt", "application/octet-stream": "bin" };
const EXTENSION = /\.\d?[a-z][a-z\d]{0,7}$/i;

export const usualNameColumn = (columns) =>
  USUAL.map((name) => columns.find((column) => column.name.toLowerCase() === name && isText(column))).find(Boolean);

const ownNameColumn = (blobs, columns) => columns.find(({ name }) => name === `${blobs.name}_path`);

export const nameColumn = (blobs, columns) => ownNameColumn(blobs, columns) ?? usualNameColumn(columns);

/** The name of the file in a cell, or the names of those in a list. */
export function fileOf(row, blobs, columns) {
  const column = nameColumn(blobs, columns);
  const name = column && row[column.name];
  if (!name || ownNameColumn(blobs, columns)) return name;
  // The members of a tar share a key, and their columns are named after their extensions, with `_` for a dot.
  if (column.name === SHARD_KEY && columns.some(({ name }) => name === "shard"))
    return `${name}.${blobs.name.replace(/_(?=[^_]+$)/, ".")}`;
  // A mask beside a photo must not take the photo's name, or its extension.
  const first = columns.find(holdsBlobs) ?? columns.find(isBinary);
  return blobs === first ? name : `${name.replace(EXTENSION, "")}-${blobs.name.replaceAll(".", "-")}`;
}

/** The name to save a blob under: its file's, without the folders, or else `fallback`. */
export function downloadName(file, type, fallback) {
  const base = file
    ?.replace(/^(https?:[^?#]*).*/s, "$1")
    .split(/[/\\]/)
    .at(-1);
  if (base && EXTENSION.test(base)) return base;
  return `${base || fallback}.${EXTENSIONS[type] ?? (type.split(/[/-]/).at(-1) || "bin")}`;
}
