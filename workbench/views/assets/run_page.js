// A saved page, as made by `page.save_page`. It answers the explorer's calls from the rows that it holds.
import { changedCases, verdicts } from "./comparison.js";
import { fill, h } from "./dom.js";
import { explorer } from "./explorer.js";
import { media } from "./media.js";
import { summary, withNotes } from "./summary.js";

async function unpacked(block) {
  const text = atob(block.textContent);
  const bytes = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function answers({ rows: total, batch, fields, page_size: size }, blocks) {
  const values = new Map(fields);
  const every = [...Array(total).keys()];
  const opened = {};
  const open = (name) => (opened[name] ??= unpacked(blocks.get(name)));

  /** The "rows" or "texts" at these places. Only the batches that hold them are unpacked. */
  async function read(kind, places) {
    const batchOf = (place) => Math.floor(place / batch);
    const batches = [];
    await Promise.all([...new Set(places.map(batchOf))].map(async (number) => (batches[number] = await open(`${kind}-${number}`))));
    return places.map((place) => batches[batchOf(place)][place % batch]);
  }

  async function find({ evaluator = null, outcome, agent, field, value, text = "", order, start }) {
    const words = text.replace(/[\u200c\u200d]/g, "").normalize("NFC").toLowerCase().match(/\S+/g) ?? [];
    const texts = words.length > 0 && await read("texts", every);
    const rows = (agent || order) && await read("rows", every);
    const places = value && await open(`field-${[...values.keys()].indexOf(field)}`);
    const wanted = value && values.get(field).indexOf(value);
    const kept = {
      all: every.filter((place) => words.every((word) => texts[place].includes(word))
        && (!agent || rows[place].sides[0].agent === agent)
        && (!value || places[place] === wanted)),
    };
    for (const [name, mask] of Object.entries(new Map(await open("outcomes")).get(evaluator))) {
      kept[name] = kept.all.filter((place) => mask[place]);
    }
    if (kept.changed) kept.all = kept.changed;
    let found = kept[outcome ?? "all"];
    if (order) found = ordered(found, rows, evaluator, order === "lowest" ? 1 : -1);
    const counts = Object.fromEntries(Object.entries(kept).map(([name, own]) => [name, own.length]));
    return { total: found.length, counts, rows: await read("rows", found.slice(start, start + size)) };
  }

  const methods = { find, fields: () => [...values.keys()], values: ({ field }) => values.get(field) };
  return async (method, args) => methods[method](args);
}

function ordered(places, rows, evaluator, direction) {
  const keyed = places.map((place) => {
    const value = rows[place].sides[0].scores.find((score) => score.evaluator === evaluator)?.value;
    return [value == null ? Number.MAX_VALUE : direction * value, place];
  });
  return keyed.sort(([one], [other]) => one - other).map(([, place]) => place);
}

export function mount(root, data) {
  const blocks = new Map([...root.querySelectorAll("script[type='text/plain']")].map((block) => [block.id, block]));
  media.load = async (file) => blocks.get(file)?.textContent;
  const charts = data.charts.map(() => h(".wb-card.wb-chart"));
  const isComparison = "heads" in data;
  const started = new Date(data.started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  fill(root, h("main.wb-stack.wb-sheet",
    h("header", h("h1", data.title), h("p.wb-muted", `${data.headline} · ${started}`)),
    data.lead && h("h2", data.lead),
    charts.slice(0, -1),
    withNotes(data, (isComparison ? verdicts : summary)(data)),
    charts.at(-1),
    h(".wb-card.wb-rows", (isComparison ? changedCases : explorer)(root, data, answers(data, blocks))),
    h("footer.wb-small.wb-muted", `${data.source} · eval-workbench`)));
  data.charts.forEach((chart, index) =>
    Plotly.newPlot(charts[index].appendChild(h("")), chart.data, chart.layout, { responsive: true, displayModeBar: false }));
}
