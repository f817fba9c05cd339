// One tuning row in the judge lab: the transcript, both sides' reasons, and correcting a label.
import { fill, h, text } from "./dom.js";
import { badge, notice } from "./parts.js";
import { transcript } from "./transcript.js";
import { answer, word } from "./verdict.js";

const reason = (words) => words ? text(words) : h("em.wb-muted", "No reason given.");

export function rowDetail(row, state, correct) {
  const form = h("");
  const open = h("button.wb-correct.wb-small", {
    "data-focus": "correct",
    onclick() {
      open.hidden = true;
      fill(form, correction(row, state, correct, () => { fill(form); open.hidden = false; open.focus(); }));
      (form.querySelector("input:checked") ?? form.querySelector("input")).focus();
      form.scrollIntoView({ block: "nearest" });
    },
  }, "Correct the label");

  const current = row.verdicts.filter((each) => each.number === state.number);
  const others = row.verdicts.filter((each) => each.number !== state.number).reverse();
  return h(".wb-stack",
    h(".wb-label.wb-clip", row.case_id),
    transcript(row.view),
    row.variables.map(([name, value]) => h(".wb-card", h("h3", name), text(value))),
    h(".wb-columns.wb-sides",
      h("section.wb-stack.wb-people", h("h3", "People"),
        row.labels.map((label) => h(".wb-stack.wb-tight",
          h(".wb-row", answer(label.label), h("b", label.rater)),
          reason(label.reason))),
        h("", open, form)),
      h("section.wb-stack.wb-verdicts", h("h3", "The judge"),
        current.length ? current.map(verdict) : h("em.wb-muted", `v${state.number} has not judged this row.`),
        others.map((each) => h(".wb-earlier", verdict(each))))));
}

const verdict = ({ number, status, label, agrees, reason: why }) => h(".wb-stack.wb-tight",
  h(".wb-row", status === "ok" ? answer(label) : badge(status), h("b", `v${number}`),
    agrees != null && h("span.wb-small.wb-muted", agrees ? "agrees" : "disagrees")),
  reason(why));

function correction(row, state, correct, close) {
  const problem = h("");
  async function onsubmit(event) {
    event.preventDefault();
    await correct({ item: row.item, ...Object.fromEntries(new FormData(event.target)) })
      .catch((error) => fill(problem, notice(error.message, "fail")));
  }
  function onkeydown(event) {
    event.stopPropagation(); // The panel's shortcuts would take the form away.
    if (event.key === "Escape") close();
  }
  return h("form.wb-card.wb-stack.wb-correction", { onsubmit, onkeydown },
    h(".wb-row", { role: "radiogroup", "aria-label": "Label" }, state.answers.map((each) =>
      h("label.wb-row", { title: (state.scale ?? state.choices)?.[each] },
        h("input", { type: "radio", name: "label", value: word(each), checked: each === row.human, required: true }), word(each)))),
    h("input", { name: "reason", maxlength: state.longest_reason, placeholder: "Why", "aria-label": "Reason", dir: "auto", autocomplete: "off" }),
    h("label.wb-row", "Rater", h("input.wb-grow", { name: "rater", required: true, value: state.rater, placeholder: "Your name" })),
    h(".wb-small.wb-muted", "It replaces your own label, or else joins the others. It is recorded as not blind."),
    problem,
    h(".wb-row", h("button.wb-primary", "Save"), h("button", { type: "button", onclick: close }, "Cancel")));
}
