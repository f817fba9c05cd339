// What a link opens when it is "gone", or its workspace is "busy".
import { fill, h } from "./dom.js";
import { languageButtons } from "./languages.js";
import { outbox, outboxNames, saveAsFile } from "./outbox.js";
import { t } from "./strings.js";

const RETRY_MS = 5000;

/** A way to hand over the answers to this link's task that the browser still holds. */
function unsent() {
  const task = /(\w{12})-\d+-\w+\/?$/.exec(location.pathname)?.[1];
  const prefix = `link:${task}:`;
  return outboxNames().filter((name) => name.startsWith(prefix)).map((name) => {
    const actions = outbox(name).all();
    const n = actions.filter((action) => action.kind === "label").length;
    const onclick = () => saveAsFile(task, name.slice(prefix.length), actions);
    return n > 0 && [h("p", t("unsent", { n })), h("", h("button.wb-primary", { type: "button", onclick }, t("saveFile")))];
  });
}

export function mount(root, problem) {
  const languages = languageButtons(draw);
  function draw() {
    fill(root, h(".wb-stack.wb-empty", h("h1", t(problem)), problem === "gone" && [h("p", t("askForLink")), unsent()], h("", languages())));
  }
  draw();
  if (problem === "busy") setTimeout(() => location.reload(), RETRY_MS);
}
