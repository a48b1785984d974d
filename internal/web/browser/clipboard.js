import { h } from "./dom.js";

async function write(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Pages served over plain HTTP from another machine have no clipboard API.
  const field = document.querySelector("dialog[open]").appendChild(h("textarea", null, text));
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  if (!copied) throw new Error("The browser refused to copy");
}

/** Copies text from an open dialog, and says in `note` how that went. */
export const copyText = (text, note, success) =>
  write(text).then(
    () => note.replaceChildren(success),
    (failure) => note.replaceChildren(failure.message),
  );
