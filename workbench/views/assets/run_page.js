// A saved page, as made by `page.save_page`. It answers the explorer's calls from the rows that it holds.
import { fill, h } from "./dom.js";
import { explorer } from "./explorer.js";
import { media } from "./media.js";
import { summary } from "./summary.js";

function answers({ batches, texts, fields, outcomes, page_size: size }) {
  const rows = batches.flatMap((batch) => JSON.parse(batch));
  const [values, groups] = [new Map(fields), new Map(outcomes)];

  function find({ evaluator = null, outcome, agent, field, value, text = "", order, start }) {
    const words = text.normalize("NFC").toLowerCase().split(/\s+/);
    const fits = rows.map((row, index) =>
      (!agent || row.sides[0].agent === agent)
      && (!value || row.fields.some(([name, own]) => name === field && own === value))
      && words.every((word) => texts[index].includes(word)));
    const kept = { ...groups.get(evaluator), all: [...rows.keys()] };
    for (const name in kept) kept[name] = kept[name].filter((index) => fits[index]);
    let found = kept[outcome ?? "all"].map((index) => rows[index]);
    if (order) found = ordered(found, evaluator, order === "lowest" ? 1 : -1);
    const counts = Object.fromEntries(Object.entries(kept).map(([name, own]) => [name, own.length]));
    return { total: found.length, counts, rows: found.slice(start, start + size) };
  }

  const methods = { find, fields: () => [...values.keys()], values: ({ field }) => values.get(field) };
  return async (method, args) => methods[method](args);
}

function ordered(rows, evaluator, direction) {
  const keyed = rows.map((row) => {
    const value = row.sides[0].scores.find((score) => score.evaluator === evaluator)?.value;
    return [value == null ? Number.MAX_VALUE : direction * value, row];
  });
  return keyed.sort(([one], [other]) => one - other).map(([, row]) => row);
}

export function mount(root, data) {
  media.load = async (file) => data.media[file];
  const charts = data.charts.map(() => h(".wb-card.wb-chart"));
  const started = new Date(data.started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  fill(root, h("main.wb-stack.wb-sheet",
    h("header", h("h1", data.title), h("p.wb-muted", `${data.headline} · ${started}`)),
    summary(data),
    h(".wb-charts", charts),
    h(".wb-card.wb-rows", explorer(root, data, answers(data))),
    h("footer.wb-small.wb-muted", `Run ${data.id} · eval-workbench`)));
  data.charts.forEach((chart, index) =>
    Plotly.newPlot(charts[index].appendChild(h("")), chart.data, chart.layout, { responsive: true, displayModeBar: false }));
}
