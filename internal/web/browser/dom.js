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
      headings.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  return h("table", null, head, h("tbody", null, rows));
}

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
