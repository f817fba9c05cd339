// The agreement panel. It draws its own small charts, so that it opens without plotly.js.
import { fill, h, text } from "./dom.js";
import { count, notice, table } from "./parts.js";
import { transcript } from "./transcript.js";
import { answer, bounded, decimal, percent, sentence } from "./verdict.js";

const MAX_NAMES = 3;

const section = (title, meaning, ...content) =>
  h("section.wb-stack.wb-pad.wb-topic", { "aria-label": title }, h("", h("h2", title), h(".wb-small.wb-muted", meaning)), content);
const nothing = (words) => h(".wb-muted", words);
const figure = (row) => bounded([row.value, row.low, row.high]);

/** Where a coefficient falls, from 0 to 1, on an axis that holds all of these rows. */
function axis(rows) {
  const least = Math.floor(Math.min(0, ...rows.map((row) => row?.low ?? 0)) * 4) / 4;
  return Object.assign((value) => (value - least) / (1 - least), { least });
}

function byVersion({ versions, people }) {
  const place = axis([...versions, people]);
  const at = (value) => `${100 * place(value)}%`;
  const track = (row) => h(".wb-track", { "aria-hidden": true, class: row === people ? "wb-of-people" : "" },
    h("span.wb-zero", { style: { left: at(0) } }),
    people.value != null && h("span.wb-reference", { style: { left: at(people.value) } }),
    h("span.wb-band", { style: { left: at(row.low), right: `${100 - 100 * place(row.high)}%` } }),
    h("span.wb-dot", { style: { left: at(row.value) } }));
  const line = (row) => [
    h("b", row === people ? "People with each other" : row.name),
    h("span.wb-number", count(row.n), row.rows === "sealed" && " sealed",
      row.ties > 0 && h(".wb-small.wb-muted", { title: "People are split on these, so they are left out" }, `${count(row.ties)} tied, left out`)),
    ...row.value == null ? [nothing(sentence(row.note)), "", ""] : [track(row), h("span.wb-number", figure(row)), percent(row.agreement)],
    ...row === people ? ["", ""] : [percent(row.tpr), percent(row.tnr)],
  ];
  return section("By judge version", "Kappa against the most frequent human label; for people, alpha (the dashed line). 0 is chance and 1 is perfect.",
    table(["", "Items", "Beyond chance, with 95% interval", "", "Same label", "Passes found", "Fails found"], [...versions, people].map(line)));
}

function overTime(points) {
  const times = [...new Set(points.map((point) => point.at))].sort();
  if (times.length < 2) return nothing("This needs enough labels, given at different times.");
  const place = axis(points);
  const up = (value) => `${100 * place(value)}%`;
  const names = [...new Set(points.map((point) => point.name))];
  const tone = (name) => name === "People" ? "wb-of-people" : "";
  const when = (at) => new Date(at.replace(" ", "T")).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const mark = (point) => {
    const words = `${point.name}, ${when(point.at)}: ${figure(point)}, on ${count(point.n)} items`;
    return h(".wb-whisker", { class: tone(point.name), title: words, role: "img", "aria-label": words },
      h("span.wb-band", { style: { bottom: up(point.low), top: `${100 - 100 * place(point.high)}%` } }),
      h("span.wb-dot", { style: { bottom: up(point.value) } }));
  };
  return [
    h(".wb-timeline",
      [0, 0.5, 1].map((value) => h("span.wb-gridline.wb-small.wb-muted", { style: { bottom: up(value) } }, h("span", String(value)))),
      times.map((at) => h(".wb-moment", points.filter((point) => point.at === at).map(mark)))),
    h(".wb-row.wb-small.wb-muted.wb-ends", h("span", when(times[0])), h("span", when(times.at(-1)))),
    h(".wb-row.wb-small", names.map((name) => h("span.wb-row.wb-key", { class: tone(name) }, h("span.wb-dot"), name))),
  ];
}

function raterGrid(pairs) {
  const names = [...new Set(pairs.map((pair) => pair.first))];
  if (!names.length) return nothing("No two raters share an item.");
  function cell(first, second) {
    const pair = pairs.find((each) => each.first === first && each.second === second);
    if (pair?.kappa == null) return h("td.wb-muted", { title: pair && `${pair.n} shared items: too few, or all alike` }, pair ? "–" : "");
    const tint = `color-mix(in srgb, var(--wb-${pair.kappa < 0 ? "fail" : "accent"}) ${Math.abs(pair.kappa) * 45 + 5}%, transparent)`;
    return h("td.wb-number", { style: { background: tint }, title: `The same label on ${percent(pair.agreement)} of ${count(pair.n)} items` }, decimal(pair.kappa));
  }
  return h(".wb-scroll", h("table.wb-rater-grid",
    h("tr", h("td"), names.map((name) => h("th", { scope: "col" }, name))),
    names.map((first) => h("tr", h("th", { scope: "row" }, first), names.map((second) => cell(first, second))))));
}

/** Each answer that was given, with who gave it. The fewest come first, as they are the dissent. */
function sides(labels) {
  const words = [...new Set(labels.map((label) => label.word))];
  return words.map((word) => labels.filter((label) => label.word === word)).sort((a, b) => a.length - b.length).map((same) => {
    const names = same.map((label) => label.name);
    const brief = names.length > MAX_NAMES ? `${names.slice(0, MAX_NAMES - 1).join(", ")} and ${names.length - MAX_NAMES + 1} more` : names.join(", ");
    return h("span.wb-small.wb-muted.wb-side", { title: names.join(", ") }, answer(same[0].word), " ", brief);
  });
}

function contested({ items, shown, sealed }) {
  const some = (number, kind = "") => `${count(number)} ${kind}${number === 1 ? "item" : "items"}`;
  const tally = h(".wb-small.wb-muted.wb-left-out",
    shown > items.length ? `The ${items.length} most contested of ${some(shown)}.` : shown ? `${some(shown)}.` : "No one disagrees on an item that can be shown.",
    sealed > 0 && ` Not shown: ${some(sealed, "sealed ")} with a disagreement.`);
  return [tally, h(".wb-scroll.wb-contested", items.map(({ name, preview, view, labels }) => h("details",
    h("summary", h("span.wb-clip.wb-grow", { dir: "auto" }, preview || String(name)), sides(labels)),
    h(".wb-stack", h(".wb-label", String(name)), view && transcript(view),
      table(["Rater", "Label", "Reason"], labels.map((label) => [label.name, answer(label.word), text(label.reason ?? "")]))))))];
}

export function mount(root, first, call) {
  /** The slower parts arrive after the panel is drawn. */
  function later(method, draw) {
    const place = h(".wb-stack.wb-tight", nothing("…"));
    call(method).then((found) => fill(place, draw(found)), (error) => fill(place, notice(error.message, "fail")));
    return place;
  }

  const body = h("");
  const chooser = h("select", { "aria-label": "Evaluator", onchange: reload });
  function reload() {
    call("show", { evaluator: chooser.value || null }).then(draw, (error) => fill(body, notice(error.message, "fail")));
  }

  function draw(data) {
    fill(chooser, data.evaluators.map((name) => h("option", { value: name }, name)));
    Object.assign(chooser, { value: data.evaluator, hidden: !data.evaluators.length });
    const notes = data.notes.length > 0 && h(".wb-pad.wb-topic", notice(data.notes.join("\n"), "info"));
    if (!data.people) return fill(body, h(".wb-empty", "There are no labels yet. Give some with wb.widgets.label(run, rater=…)."), notes);
    fill(body, data.warnings.length > 0 && h(".wb-pad.wb-topic", notice(data.warnings.join("\n"), "fail")), byVersion(data),
      h(".wb-topics",
        section("Over time", "On all the labels given so far, in equal steps of labels.", later("over_time", overTime)),
        section("Rater against rater", "Kappa on the items that both labelled.", raterGrid(data.pairs))),
      section("Where raters disagree", "Each answer, and who gave it. Open an item for the reasons.", later("contested", contested)),
      notes);
  }

  fill(root, h(".wb-bar", h("h2", "Agreement"), chooser, h(".wb-grow"), h("button.wb-quiet.wb-small", { onclick: reload }, "Reload labels")), body);
  draw(first);
}
