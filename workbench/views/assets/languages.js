// The languages of raters' pages. A new one is a file of strings, and its name here.
import { h } from "./dom.js";
import { useStrings } from "./strings.js";
import { en } from "./strings_en.js";
import { hi } from "./strings_hi.js";
import { stored } from "./outbox.js";

const LANGUAGES = new Map(Object.entries({ en, hi }));

function use(code) {
  useStrings(LANGUAGES.get(code));
  document.documentElement.lang = code;
}

/** Take the language last chosen, or else the browser's. Returns what makes a button for each other one. */
export function languageButtons(redraw) {
  const choice = stored("localStorage", "workbench-language");
  use([choice.read(), ...navigator.languages.map((tag) => tag.split("-")[0]), "en"].find((code) => LANGUAGES.has(code)));
  return () => [...LANGUAGES].map(([code, { language }]) => code !== document.documentElement.lang && h("button.wb-language", {
    type: "button", lang: code,
    onclick() {
      choice.write(code);
      use(code);
      redraw();
    },
  }, language));
}
