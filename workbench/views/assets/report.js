// A report's page, as made by `reports/report.py`: the verdict, then the notebook without its code.
import { fill, h, text } from "./dom.js";
import { sign } from "./parts.js";

function verdict({ gates, error, cells_not_run: left }) {
  const failed = gates.filter((gate) => !gate.passed);
  const passed = gates.filter((gate) => gate.passed);
  if (!error && !gates.length && !left) return null;
  const several = new Set(gates.map((gate) => gate.run)).size > 1;
  const lead = (gate) => several ? `${gate.run}: ${gate.lead}` : gate.lead;
  const [tone, mark, words] =
    error ? ["warn", "!", "This report is incomplete"]
    : failed.length ? ["fail", "✕", lead(failed[0])]
    : gates.length ? ["pass", "✓", `All ${gates.length} gates passed`]
    : ["warn", "!", "This report ends early"];
  const heading = !error && failed[0];
  const line = (gate) => h(".wb-gate",
    gate === heading ? h("span") : sign(gate.passed ? "passed" : "failed"),
    h(".wb-grow",
      gate !== heading && h("b", lead(gate)),
      h(".wb-muted.wb-text", gate.detail),
      gate.cases.length > 0 && h("details", h("summary", "See the cases"), gate.cases.map(text))));
  return h("section.wb-verdict", { class: `wb-${tone}` },
    h("header", h("span", { "aria-hidden": true }, mark),
      h(".wb-grow", h("h2", words), failed.length > 0 && `${failed.length} of ${gates.length} gates failed`)),
    error && h(".wb-gate.wb-mono", text(error)),
    failed.map(line),
    passed.length > 0 && h("details.wb-passed", h("summary", `See the ${passed.length} that passed`), passed.map(line)),
    left > 0 && h(".wb-gate.wb-muted", "The notebook stopped here, so its later parts are missing."));
}

/** `html` was cleaned when the page was written, and the page's policy lets no script in it run. */
function markup(selector, html) {
  const element = h(selector);
  element.innerHTML = html;
  element.querySelectorAll("table").forEach(nameCells);
  return element;
}

/** Lets a phone stack the cells of a wide, plain table. A frame, with its index, scrolls instead. */
function nameCells(table) {
  const heads = [...table.querySelectorAll("th")].map((cell) => cell.textContent);
  if (heads.length < 5 || table.querySelector("tbody th, [colspan], [rowspan]")) return;
  table.classList.add("wb-wide");
  for (const cell of table.querySelectorAll("td")) cell.dataset.head = heads[cell.cellIndex] ?? "";
}

function block(own) {
  if ("prose" in own) return own.prose.trim() ? markup(".wb-prose", own.prose) : null;
  if ("html" in own) return own.html.trim() ? markup(".wb-output", own.html) : null;
  if ("image" in own) return h(".wb-output", h("img", { src: own.image, alt: "A figure" }));
  return "plot" in own ? h(".wb-plot") : h("pre.wb-mono.wb-text.wb-printed", own.text);
}

export function mount(root, data) {
  const started = new Date(data.started).toLocaleString([], {
    year: "numeric", month: "long", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short",
  });
  const settings = Object.entries(data.parameters).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  const shown = data.blocks.map(block);
  fill(root, h("main.wb-report",
    h("header", h("h1", data.title), h("p.wb-muted", started)),
    verdict(data),
    shown,
    h("footer.wb-small.wb-muted.wb-text",
      [data.notebook, data.commit && `commit ${data.commit}`, ...settings, "eval-workbench"].filter(Boolean).join(" · "))));
  data.blocks.forEach(({ plot }, index) => {
    if (plot) Plotly.newPlot(shown[index], plot.data, plot.layout, { responsive: true, displayModeBar: false });
  });
}
