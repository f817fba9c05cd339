// One tuning row in the judge lab: the transcript, both sides' reasons, and correcting a label.
import { fill, h, text } from "./dom.js";
import { badge, notice } from "./parts.js";
import { transcript } from "./transcript.js";
import { answer, word } from "./verdict.js";

const reason = (words) => words ? text(words) : h("em.wb-muted", "No reason given.");

/** `draw(row, state)` shows the kernel's present state around the form, which keeps what was typed. */
export function rowDetail(item, correct, once) {
  let row, state;
  const [said, labels, verdicts, form] = [".wb-stack", ".wb-stack", "section.wb-stack.wb-verdicts", ""].map((selector) => h(selector));
  const open = h("button.wb-correct.wb-small", {
    "data-focus": "correct",
    onclick() {
      open.hidden = true;
      fill(form, correction(row, state, correct, once, () => { fill(form); open.hidden = false; open.focus(); }));
      (form.querySelector("input:checked") ?? form.querySelector("input")).focus();
      form.scrollIntoView({ block: "nearest" });
    },
  }, "Correct the label");

  function draw(...present) {
    [row, state] = present;
    const current = row.verdicts.filter((each) => each.number === state.number);
    const others = row.verdicts.filter((each) => each.number !== state.number).reverse();
    fill(said, h(".wb-label.wb-clip", row.case_id), transcript(row.view),
      row.variables.map(([name, value]) => h(".wb-card", h("h3", name), text(value))));
    fill(labels, h("h3", "People"), row.labels.map((label) => h(".wb-stack.wb-tight",
      h(".wb-row", answer(label.label), h("b", label.rater)),
      reason(label.reason))));
    fill(verdicts, h("h3", "The judge"),
      current.length ? current.map(verdict) : h("em.wb-muted", `v${state.number} has not judged this row.`),
      others.map((each) => h(".wb-earlier", verdict(each))));
  }

  const element = h(".wb-stack", said,
    h(".wb-columns.wb-sides", h("section.wb-stack.wb-people", labels, h("", open, form)), verdicts));
  return { item, element, draw };
}

const verdict = ({ number, status, label, agrees, reason: why }) => h(".wb-stack.wb-tight",
  h(".wb-row", status === "ok" ? answer(label) : badge(status), h("b", `v${number}`),
    agrees != null && h("span.wb-small.wb-muted", agrees ? "agrees" : "disagrees")),
  reason(why));

function correction(row, state, correct, once, close) {
  const problem = h("");
  const save = once(({ target }) => correct({ item: row.item, ...Object.fromEntries(new FormData(target)) })
    .catch((error) => fill(problem, notice(error.message, "fail"))));
  function onsubmit(event) {
    event.preventDefault();
    save(event);
  }
  // A rater starts from their own label and reason, which saving replaces.
  const own = (rater) => row.labels.find((each) => each.rater.toLowerCase() === rater?.trim().toLowerCase());
  const why = h("input", { name: "reason", maxlength: state.longest_reason, placeholder: "Why", "aria-label": "Reason", dir: "auto", autocomplete: "off" });
  const recall = (rater) => { why.defaultValue = own(rater)?.reason.replace(/\s*\n\s*/g, " ") ?? ""; }; // Never over what was typed.
  recall(state.rater);
  const given = own(state.rater)?.label ?? row.human;
  function onkeydown(event) {
    event.stopPropagation(); // The panel's shortcuts would take the form away.
    if (event.key === "Escape") close();
  }
  return h("form.wb-card.wb-stack.wb-correction", { onsubmit, onkeydown },
    h(".wb-row", { role: "radiogroup", "aria-label": "Label" }, [...state.answers, ...state.allow_na ? ["n/a"] : []].map((each) =>
      h("label.wb-row", { title: (state.scale ?? state.choices)?.[each] },
        h("input", { type: "radio", name: "label", value: word(each), checked: each === given, required: true }),
        each === "n/a" ? "Does not apply" : word(each)))),
    why,
    h("label.wb-row", "Rater", h("input.wb-grow", {
      name: "rater", required: true, value: state.rater, placeholder: "Your name", oninput: (event) => recall(event.target.value),
    })),
    h(".wb-small.wb-muted", "It replaces your own label, or else joins the others and settles a tie. It is recorded as not blind."),
    problem,
    h(".wb-row", h("button.wb-primary", "Save"), h("button", { type: "button", onclick: close }, "Cancel")));
}
