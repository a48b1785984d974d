import { byId } from "./dom.js";

const press = (id) => () => byId(id).checkVisibility() && byId(id).click();

function focusRow(step) {
  const links = [...document.querySelectorAll("[data-row]")];
  const from = links.indexOf(document.activeElement);
  links[from < 0 ? 0 : from + step]?.focus();
}

const IN_DIALOG = { ArrowLeft: press("row-previous"), ArrowRight: press("row-next") };
const ON_PAGE = {
  "/": () => byId("filter").select(),
  "[": press("previous"),
  "]": press("next"),
  c: press("toggle-counts"),
  ArrowLeft: () => focusRow(-1),
  ArrowRight: () => focusRow(1),
};

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select, audio, video")) {
    if (event.key === "Escape" && event.target.matches("input")) {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  const modified = event.metaKey || ((event.ctrlKey || event.altKey) && /^\w/.test(event.key));
  if (byId("code").open) return;
  const shortcut = (byId("row").open ? IN_DIALOG : ON_PAGE)[event.key];
  if (shortcut && !modified) {
    event.preventDefault();
    shortcut();
  }
});
