// What a link opens when it is "gone", or its workspace is "busy".
import { fill, h } from "./dom.js";
import { languageButtons } from "./languages.js";
import { t } from "./strings.js";

const RETRY_MS = 5000;

export function mount(root, problem) {
  const languages = languageButtons(draw);
  function draw() {
    fill(root, h(".wb-stack.wb-empty", h("h1", t(problem)), problem === "gone" && h("p", t("askForLink")), h("", languages())));
  }
  draw();
  if (problem === "busy") setTimeout(() => location.reload(), RETRY_MS);
}
