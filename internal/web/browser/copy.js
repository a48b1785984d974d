// The dialog that offers the view as code.

import { action, hasToken } from "./api.js";
import { copyText } from "./clipboard.js";
import { commandLine, python } from "./code.js";
import { byId, h, refill } from "./dom.js";

const dialog = byId("code");
let view = null;

export function offerCode(dataset, place, nearest) {
  view = dataset && [dataset, place, nearest];
  byId("open-code").disabled = !view;
}

function listing(language, code) {
  const note = h("span.muted", { role: "status" });
  const onclick = () => copyText(code, note, "Copied");
  const button = h("button", { type: "button", onclick, "aria-label": `Copy ${language}` }, "Copy");
  const caption = h("figcaption", null, h("strong", null, language), note, button);
  return h("figure", null, caption, h("pre", { tabindex: 0 }, code));
}

async function open() {
  const shown = view;
  const command = await action("server_info", {}).then(
    (server) => listing("Command line", commandLine(...shown, server.flight_url)),
    (failure) => h("p.problem", { role: "alert" }, `No command line: the server did not answer. ${failure.message}`),
  );
  const token = hasToken() && h("p.muted", null, "Both take your token from LANCE_FLIGHT_TOKEN.");
  refill(byId("code-body"), listing("Python", python(...shown)), command, token);
  dialog.showModal();
}

byId("open-code").addEventListener("click", open);
addEventListener("hashchange", () => dialog.close());
byId("code-close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
