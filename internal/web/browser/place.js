// The place is everything that decides what is on screen. It lives in the address bar.

export const PAGE_SIZE = 48;

/** Changes that put the rows back in the table's order. */
export const UNORDERED = { sort: null, order: null, shuffle: null, similar: null, to: null };

/** These say which view is open. The others say where in it the reader is. */
const VIEW_KEYS = ["dataset", "version", "view", "filter", ...Object.keys(UNORDERED)];
const KEYS = [...VIEW_KEYS, "column", "counts", "page", "row"];

const wholeNumber = (text) => (/^\d{1,15}$/.test(text ?? "") ? Number(text) : null);

/** `row` is the open row's position in the view: from 0 here, from 1 for people to read. */
export function currentPlace() {
  const query = new URLSearchParams(location.hash.slice(1));
  const place = Object.fromEntries(KEYS.map((key) => [key, query.get(key) || null]));
  place.row = wholeNumber(place.row) ? Number(place.row) - 1 : null;
  place.page = place.row === null ? wholeNumber(place.page) || 1 : Math.floor(place.row / PAGE_SIZE) + 1;
  return place;
}

export const viewOf = (place) => JSON.stringify(VIEW_KEYS.map((key) => place[key]));

export function addressOf(place) {
  const query = new URLSearchParams();
  for (const key of KEYS) {
    const isDefault = place[key] == null || place[key] === "" || (key === "page" && place.page === 1);
    if (!isDefault) query.set(key, key === "row" ? place.row + 1 : place[key]);
  }
  return `#${query.toString().replaceAll("%2F", "/").replaceAll("%40", "@")}`;
}

export const addressWith = (changes) => addressOf({ ...currentPlace(), row: null, ...changes });

export function go(changes) {
  location.hash = addressWith(changes);
}

export const reorder = (changes) => go({ ...UNORDERED, ...changes, page: 1 });
