// The place is everything that decides what is on screen. It lives in the address bar.

export const PAGE_SIZE = 48;

const KEYS = ["dataset", "version", "view", "column", "filter", "page", "row"];

const wholeNumber = (text) => (/^\d{1,15}$/.test(text ?? "") ? Number(text) : null);

/** `row` is the open row's position among those that pass the filter: from 0 here, from 1 for people to read. */
export function currentPlace() {
  const query = new URLSearchParams(location.hash.slice(1));
  const place = Object.fromEntries(KEYS.map((key) => [key, query.get(key) || null]));
  place.row = wholeNumber(place.row) ? Number(place.row) - 1 : null;
  place.page = place.row === null ? wholeNumber(place.page) || 1 : Math.floor(place.row / PAGE_SIZE) + 1;
  return place;
}

export function addressOf(place) {
  const query = new URLSearchParams();
  for (const key of KEYS) {
    const isDefault = place[key] == null || place[key] === "" || (key === "page" && place.page === 1);
    if (!isDefault) query.set(key, key === "row" ? place.row + 1 : place[key]);
  }
  return `#${query.toString().replaceAll("%2F", "/")}`;
}

export const addressWith = (changes) => addressOf({ ...currentPlace(), row: null, ...changes });

export function go(changes) {
  location.hash = addressWith(changes);
}
