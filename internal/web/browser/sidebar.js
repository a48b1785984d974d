import { hasToken, setToken } from "./api.js";
import { byId, h } from "./dom.js";
import { number } from "./format.js";
import { addressOf, currentPlace } from "./place.js";

const MAX_LISTED = 300;
const THEME_KEY = "lance-flight.theme";

let names = [];

function link(dataset, current) {
  const folder = dataset.slice(0, dataset.lastIndexOf("/") + 1);
  const attributes = { href: addressOf({ dataset }), title: dataset, "aria-current": dataset === current && "page" };
  return h("a", attributes, h("span.muted", null, folder), dataset.slice(folder.length));
}

function draw() {
  const wanted = byId("find").value.trim().toLowerCase();
  const found = names.filter((name) => name.toLowerCase().includes(wanted));
  const { dataset } = currentPlace();
  const list = byId("datasets");
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...found.slice(0, MAX_LISTED).map((name) => link(name, dataset)));
  if (found.length > MAX_LISTED)
    list.append(h("p.muted", null, `${number(found.length - MAX_LISTED)} more; type to find one`));
  if (found.length === 0 && wanted) list.append(h("p.muted", null, "No dataset matches"));
  if (hadFocus) list.querySelector("[aria-current]")?.focus();
}

export function showDatasets(datasets = names) {
  names = datasets;
  byId("forget").hidden = !hasToken();
  draw();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
}

byId("find").addEventListener("input", draw);
byId("find").addEventListener("keydown", ({ key }) => key === "Enter" && byId("datasets").querySelector("a")?.click());
byId("forget").addEventListener("click", () => {
  setToken(null);
  location.reload();
});
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME_KEY) ?? system) === system)
    localStorage.setItem(THEME_KEY, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(THEME_KEY);
  applyTheme();
});
applyTheme();
