// A free note on one item, or "fine". It stands in for `answerForm`.
import { h } from "./dom.js";
import { t, translated } from "./strings.js";

const onTouchScreen = () => matchMedia("(pointer: coarse)").matches;

export function noteForm(card, earlier, { save, longestReason }) {
  const [{ name, prompt }] = card.questions;
  let fine = false;
  const note = h("textarea.wb-free-note", {
    rows: 4, maxlength: longestReason, dir: "auto", placeholder: t("whatWentWrong"), "aria-label": t("note"),
    value: earlier?.[name]?.reason, oninput: () => choose(false),
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || onTouchScreen()) return;
      event.preventDefault();
      event.stopPropagation();
      enter(event);
    },
  });
  const fineButton = h("button.wb-choice.wb-pass", { type: "button", onclick: () => { choose(true); ready(); } }, h("b", "✓"), " ", t("fine"));
  const element = h("section.wb-card.wb-question.wb-stack", { role: "group", "aria-label": t("yourNote") },
    h("h3", { "data-missing": t("chooseAnswer") }, t("yourNote")),
    card.signs?.length > 0 && h(".wb-row.wb-signs", card.signs.map((sign) => h("span.wb-badge.wb-warn", sign))),
    h(".wb-text.wb-rubric", prompt.map(translated)), note, h(".wb-choices", fineButton));
  choose(earlier?.[name]?.label === true);

  function written() {
    return note.value.trim();
  }

  function complete() {
    return fine || Boolean(written());
  }

  function choose(isFine) {
    fine = isFine && !written();
    fineButton.disabled = Boolean(written()); // A note is never thrown away for a "fine".
    fineButton.setAttribute("aria-pressed", fine);
    element.classList.remove("wb-missing");
  }

  /** With nothing written, one Enter chooses "fine" and the next saves it, so a stray one does no harm. */
  function enter(event) {
    if (event.repeat) return;
    if (complete()) save(event);
    else choose(true);
  }

  function ready() {
    if (!onTouchScreen()) note.focus({ preventScroll: true });
  }

  return {
    card, element, enter, ready,
    complete, touched: complete,
    answers: () => ({ [name]: { label: fine, reason: note.value } }),
    press() {}, move() {},
    focusReason: () => note.focus(),
    showMissing() {
      element.classList.add("wb-missing");
      element.scrollIntoView({ block: "nearest" });
    },
  };
}
