// The questions about one item, and the answers given so far.
import { h } from "./dom.js";

// Maps, since a category may be called "true".
const LETTERS = new Map([[true, "p"], [false, "f"], ["n/a", "n"]]);
const SIGNS = new Map([[true, "✓"], [false, "✕"], ["n/a", "–"]]);
const TONES = new Map([[true, "wb-pass"], [false, "wb-fail"]]);

const isCategory = (value) => typeof value === "string" && !LETTERS.has(value);

/** A card's questions. One is active, and takes the keys. */
export function answerForm(card, earlier, longestReason, { save, focusPanel }) {
  const questions = card.questions.map(question);
  const element = h(".wb-questions.wb-stack", questions.map((each) => each.element));
  let active = 0;
  let reasonTarget = 0;
  activate(0);

  function question({ name, prompt, options, examples = {}, opinions = [] }, place) {
    const state = { name, label: earlier?.[name]?.label, choose };
    const keyOf = (value, at) => isCategory(value) ? "1234567890"[at]
      : LETTERS.get(value) ?? (value === 10 && options[0][0] > 0 ? "0" : String(value));
    state.keys = new Map(options.map(([value], at) => [keyOf(value, at), value]));
    const buttons = options.map(([value, meaning], at) => h("button.wb-choice", {
      type: "button", class: TONES.get(value), "aria-pressed": value === state.label,
      onclick(event) {
        choose(value);
        if (event.detail) focusPanel();
      },
    }, h("b", { dir: "auto" }, SIGNS.get(value) ?? String(value)), " ", h("span", { dir: "auto" }, meaning),
    (typeof value === "number" && examples[value] || []).map((src) => h("img", {
      src, alt: `An example of ${value}`, style: { height: "72px", marginLeft: "auto", borderRadius: "4px" },
    })),
    typeof value !== "number" && keyOf(value, at) && h("kbd", { "aria-hidden": true }, keyOf(value, at).toUpperCase())));
    state.reason = h("textarea", {
      rows: 1, maxlength: longestReason, dir: "auto", placeholder: "Why? (optional)",
      "aria-label": `Reason for ${name}`, value: earlier?.[name]?.reason,
      onkeydown(event) {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
        event.preventDefault();
        event.stopPropagation();
        focusPanel();
        save();
      },
    });
    const said = ([who, label, why]) => h(".wb-opinion.wb-text",
      h("b", `${who}: ${options.find(([value]) => value === label && SIGNS.has(value))?.[1] ?? label}`), why && ` · ${why}`);
    state.element = h("section.wb-card.wb-question.wb-stack", { role: "group", "aria-label": name },
      h("h3", name),
      h(".wb-text.wb-rubric", { dir: "auto", tabindex: -1 }, prompt.map((piece, at) => (at % 2 ? h("mark", piece) : piece))),
      opinions.map(said),
      h(".wb-choices", { class: options[0][0] === true ? "wb-pair" : null }, buttons),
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

  function activate(place) {
    active = reasonTarget = place;
    questions.forEach((each, at) => each.element.classList.toggle("wb-active", questions.length > 1 && at === place));
  }

  return {
    card, element,
    complete: () => unanswered() < 0,
    answers: () => Object.fromEntries(questions.map(({ name, label, reason }) => [name, { label, reason: reason.value }])),
    press: (key) => questions[active].keys.has(key) && questions[active].choose(questions[active].keys.get(key)),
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
