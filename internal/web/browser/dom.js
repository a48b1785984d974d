// Every node is built here, from text and attributes. Nothing is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

/** Builds an element. `spec` is a tag and its classes, as in "p.muted"; "on…" attributes are listeners. */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

export function table(headings, rows) {
  const head = h(
    "thead",
    null,
    h(
      "tr",
      null,
      headings.map((heading) => (typeof heading === "string" ? h("th", { scope: "col" }, heading) : heading)),
    ),
  );
  return h("table", null, head, h("tbody", null, rows));
}

/** Replaces an element's children. The keyboard's focus moves to the new one with the same `data-focus`. */
export function refill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.focus;
  element.replaceChildren(...children.flat().filter(Boolean));
  if (focused) element.querySelector(`[data-focus="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** The content scrolls as a whole, except for a table, which keeps its headings in sight. */
export const scrollers = () => [byId("content"), ...byId("content").children];

export const option = (value, label) => h("option", { value }, label);

const waiting = new WeakMap();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      waiting.get(target)();
    }
  },
  { scrollMargin: "400px" },
);

export function whenVisible(element, action) {
  waiting.set(element, action);
  observer.observe(element);
}
