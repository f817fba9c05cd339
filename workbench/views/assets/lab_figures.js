// The judge lab's figures: the two halves, the versions and the confusion matrix.
import { h } from "./dom.js";
import { count, interval, notice } from "./parts.js";
import { bounded, percent, sentence, word } from "./verdict.js";

const HALVES = {
  tune: ["Tuning half", "The rows below, which edits are fitted to."],
  sealed: ["Sealed half", "Never shown, so this is the figure to trust."],
};
const LEFT_OUT = {
  unjudged: "not judged yet", error: "with a judge error", "n/a": "to which the judge says it does not apply",
  tie: "on which people are split", "people n/a": "to which people say it does not apply",
};

export function half(state, which) {
  const of = (number) => state.versions.find((each) => each.number === number)?.[which];
  const figures = of(state.number);
  const [title, meaning] = HALVES[which];
  const leftOut = Object.entries(figures.left_out).map(([why, n]) => `${count(n)} ${LEFT_OUT[why]}`);
  const untried = figures.n === 0 && figures.left_out.unjudged > 0;
  const isBroken = figures.left_out.error > figures.n;
  return h("section.wb-card.wb-half", { "data-half": which, "aria-label": title },
    h("", h("h3", title), h(".wb-small.wb-muted", meaning)),
    !figures.note ? measured(figures, state)
      : isBroken ? notice([h("b", sentence(figures.note)), which === "tune" && `\n${state.first_error.slice(0, 300)}`], "fail")
        : h(".wb-half-note", untried ? "Press Run to score this version." : sentence(figures.note)),
    leftOut.length > 0 && h(".wb-small.wb-left-out", `Left out: ${leftOut.join(", ")}.`),
    figures.n > 0 && of(state.against)?.n > 0 && change(state.change[which], state.against, which, figures.n));
}

function measured({ agreement: [value, low, high], kappa, tpr, tnr, n, strength }, { scale }) {
  const fact = (name, figure) => [h("dt", name), h("dd.wb-number", figure)];
  return [
    h(".wb-headline", h("b.wb-number", percent(value)), h("span.wb-muted", `agreement on ${count(n)} items`)),
    h(".wb-row.wb-small.wb-muted", interval(value, low, high), h("span.wb-number", `${percent(low)} to ${percent(high)}`)),
    h("dl.wb-facts.wb-small",
      fact(scale ? "Weighted kappa" : "Kappa", bounded(kappa)),
      tpr[0] != null && fact("Passes what people pass", percent(tpr[0])),
      tnr[0] != null && fact("Fails what people fail", percent(tnr[0]))),
    h("", h("span.wb-badge", { class: kappa[1] <= 0 ? "wb-warn" : "wb-info" }, sentence(strength).slice(0, -1))),
  ];
}

/** Edits are fitted to the tuning half, so only the sealed half can say that one beats chance. */
function change({ n, mended, broke, p }, against, which, judged) {
  const shared = `${count(n)} item${n === 1 ? "" : "s"} that both judged`;
  if (mended == null) return h(".wb-small.wb-change", `Since v${against}: too few to compare, with ${shared}.`);
  const reading = p >= 0.05 ? "That could be chance." : `That is ${mended > broke ? "better" : "worse"}, beyond chance.`;
  return h(".wb-small.wb-change", `Since v${against}${n < judged ? `, on the ${shared}` : ""}: `,
    mended + broke === 0 ? "no change" : [h("b.wb-pass", `${mended} mended`), ", ", h("b.wb-fail", `${broke} broke`), which === "sealed" && h("", reading)]);
}

/** A button for each version, with its sealed figure. */
export const versionButtons = (state, use) => state.versions.map((each) =>
  h("button.wb-version", {
    "aria-pressed": each.number === state.number, "data-focus": `v${each.number}`,
    title: `${each.model}\n${each.prompt}`, onclick: () => use(each.number),
  },
  h("b", `v${each.number}`),
  h("span.wb-small.wb-number", each.sealed.agreement ? `${percent(each.sealed.agreement[0])} sealed` : "no figure"),
  each.model !== state.model && h("span.wb-small.wb-clip", each.model)));

/** People down the side and the judge along the top. A cell lists its rows. */
export function confusion({ answers, confusion: counts }, shown, show) {
  const cell = (human, judge, n) => h("td", h("button.wb-number", {
    class: n === 0 ? "" : human === judge ? "wb-pass" : "wb-fail", disabled: n === 0,
    "aria-pressed": String(shown) === String([human, judge]), "data-focus": `cell ${human} ${judge}`,
    "aria-label": `People ${word(human)}, judge ${word(judge)}: ${n}`, onclick: () => show([human, judge]),
  }, count(n)));
  return h(".wb-scroll", h("table.wb-confusion",
    h("tr", h("td"), answers.map((each) => h("th", { scope: "col" }, answers.length > 2 && each !== answers[0] ? word(each) : `Judge: ${word(each)}`))),
    answers.map((human, row) => h("tr",
      h("th", { scope: "row" }, `People: ${word(human)}`),
      answers.map((judge, column) => cell(human, judge, counts[row][column]))))));
}
