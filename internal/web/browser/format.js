export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;

/** A measure to four digits. Whole numbers, and what is no number, are left as they are. */
export const rounded = (n) => String(typeof n === "number" && !Number.isInteger(n) ? Number(n.toPrecision(4)) : n);

export function byteSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const size = bytes / 1024 ** power;
  return `${size.toFixed(power > 0 && size < 100 ? 1 : 0)} ${units[power]}`;
}

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const shorten = (text, limit) => (text.length > limit ? `${text.slice(0, limit)}…` : text);
