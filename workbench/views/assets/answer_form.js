// The questions about one item, and the answers given so far.
import { h } from "./dom.js";
import { picture } from "./media.js";
import { t, translated } from "./strings.js";

// Maps, since a category may be called "true".
const LETTERS = new Map([[true, "p"], [false, "f"], ["n/a", "n"]]);
const SIGNS = new Map([[true, "✓"], [false, "✕"], ["n/a", "–"]]);
const TONES = new Map([[true, "wb-pass"], [false, "wb-fail"]]);

const isCategory = (value) => typeof value === "string" && !LETTERS.has(value);

/** A card's questions. One is active, and takes the keys. */
export function answerForm(card, earlier, { save, focusPanel, longestReason, examples }) {
  const questions = card.questions.map(question);
  const element = h(".wb-questions.wb-stack", questions.map((each) => each.element));
  let active = 0;
  let reasonTarget = 0;
  let typed = ""; // The start of what may be a longer number, such as the 1 of 10.
  activate(0);

  function question({ name, prompt, options, opinions = [] }, place) {
    const state = { name, label: earlier?.[name]?.label, choose };
    const keyOf = (value, at) => LETTERS.get(value) ?? String(isCategory(value) ? at + 1 : value);
    state.keys = new Map(options.map(([value], at) => [keyOf(value, at), value]));
    if (state.keys.has("10") && !state.keys.has("0")) state.keys.set("0", state.keys.get("10"));
    const buttons = options.map(([value, meaning], at) => h("button.wb-choice", {
      type: "button", class: TONES.get(value), "aria-pressed": value === state.label,
      onclick(event) {
        choose(value);
        if (event.detail) focusPanel();
      },
    }, h("b", { dir: "auto" }, SIGNS.get(value) ?? String(value)), " ", h("span", { dir: "auto" }, LETTERS.has(value) ? translated(meaning) : meaning),
    typeof value !== "number" && h("kbd", { "aria-hidden": true }, keyOf(value, at).toUpperCase())));
    const examplesOf = (rating) => examples.get(name)?.[rating] &&
      h(".wb-gallery.wb-examples", examples.get(name)[rating].map((src) => picture(src, t("exampleOf", { rating }))));
    // Within an English rubric, "the reply" stays English.
    const variable = /\p{Script=Latin}{3}/u.test(prompt[0]) ? String : translated;
    state.reason = h("textarea", {
      rows: 1, maxlength: longestReason, dir: "auto", placeholder: t("why"),
      "aria-label": t("reasonFor", { name }), value: earlier?.[name]?.reason,
      onkeydown(event) {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
        event.preventDefault();
        event.stopPropagation();
        focusPanel();
        save(event);
      },
    });
    const said = ([who, label, why]) => h(".wb-opinion.wb-text",
      h("b", `${who}: ${options.find(([value]) => value === label && SIGNS.has(value))?.[1] ?? label}`), why && ` · ${why}`);
    state.element = h("section.wb-card.wb-question.wb-stack", { role: "group", "aria-label": name },
      h("h3", { "data-missing": t("chooseAnswer") }, name),
      h(".wb-text.wb-rubric", { dir: "auto", tabindex: -1 }, prompt.map((piece, at) => (at % 2 ? h("mark", variable(piece)) : piece))),
      opinions.map(said),
      h(".wb-choices", { class: options[0][0] === true ? "wb-pair" : null }, buttons.map((each, at) => [each, examplesOf(options[at][0])])),
      state.reason);

    function choose(value) {
      state.label = value;
      buttons.forEach((each, at) => each.setAttribute("aria-pressed", options[at][0] === value));
      state.element.classList.remove("wb-missing");
      activate(unanswered() < 0 ? place : unanswered());
      reasonTarget = place;
    }
    return state;
  }

  function unanswered() {
    return questions.findIndex((each) => each.label === undefined);
  }

  /** A key that may start a longer number keeps its question active, until the next key shows. */
  function press(key) {
    const starts = (keys, text) => [...keys.keys()].some((each) => each.startsWith(text));
    if (typed && !starts(questions[active].keys, typed + key)) activate(unanswered() < 0 ? active : unanswered());
    const [place, { keys, choose }, text] = [active, questions[active], typed + key];
    if (keys.has(text)) choose(keys.get(text));
    if ([...keys.keys()].some((each) => each !== text && each.startsWith(text))) {
      activate(place);
      typed = text;
    }
  }

  function activate(place) {
    typed = "";
    active = reasonTarget = place;
    questions.forEach((each, at) => each.element.classList.toggle("wb-active", questions.length > 1 && at === place));
  }

  return {
    card, element, press,
    touched: () => questions.some(({ label, reason }) => label !== undefined || reason.value),
    complete: () => unanswered() < 0,
    answers: () => Object.fromEntries(questions.map(({ name, label, reason }) => [name, { label, reason: reason.value }])),
    move: (step) => activate((active + step + questions.length) % questions.length),
    focusReason: () => questions[reasonTarget].reason.focus(),
    /** Show which question still needs an answer. */
    showMissing() {
      activate(unanswered());
      questions[active].element.classList.add("wb-missing");
      questions[active].element.scrollIntoView({ block: "nearest" });
    },
  };
}
