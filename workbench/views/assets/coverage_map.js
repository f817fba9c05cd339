// A heat map of accepted cases over two dimensions. A cell is a button that narrows the review.
import { fill, h } from "./dom.js";

/** Returns `draw(rows, filter)`. A filter, as given to `choose`, is `[[dimension's place, value], ...]`. */
export function coverageMap(root, dimensions, wanted, choose) {
  const axes = dimensions.length > 1 ? [0, 1] : [0];

  function draw(rows, filter) {
    if (!dimensions.length) return;
    const tallies = new Map(), all = [];
    function tally(cell) {
      const [a, b] = [cell[axes[0]], cell[axes[1]]];
      if (!tallies.has(a)) tallies.set(a, new Map());
      const line = tallies.get(a);
      if (!line.has(b)) all.push(line.set(b, { accepted: 0, rejected: 0, pending: 0, wanted: 0 }).get(b));
      return line.get(b);
    }
    for (const row of rows) tally(row.cell)[row.decision] += 1;
    for (const [cell, number] of wanted) tally(cell).wanted += number;
    const most = all.reduce((high, each) => Math.max(high, each.accepted + each.pending), 1);

    function square(...values) {
      const place = axes.map((at, n) => [at, values[n]]);
      const { accepted, pending, wanted: asked } = tally(Object.fromEntries(place));
      const isShort = accepted + pending < (wanted.length ? asked : 1);
      const words = `${values.join(", ").replace(/, $/, "")}: ${accepted} accepted, ${pending} to review${asked ? `, ${asked} wanted` : ""}`;
      return h("td", h("button.wb-number", {
        class: isShort ? "wb-short" : null, title: words, "aria-label": words, onclick: () => choose(place),
        "aria-pressed": JSON.stringify(place) === JSON.stringify(filter),
        style: { background: `color-mix(in srgb, var(--wb-accent) ${(42 * accepted) / most}%, transparent)` },
      }, accepted, pending > 0 && h("span.wb-muted.wb-small", ` +${pending}`)));
    }

    const picker = (n) => h("select", {
      value: String(axes[n]), "aria-label": n ? "Columns" : "Rows",
      onchange({ target }) {
        if (axes[1 - n] === +target.value) axes[1 - n] = axes[n];
        axes[n] = +target.value;
        draw(rows, filter);
      },
    }, dimensions.map(([name], at) => h("option", { value: String(at) }, name)));

    const [down, across = [""]] = axes.map((at) => dimensions[at][1]);
    fill(root, h(".wb-stack.wb-coverage",
      h(".wb-stack.wb-tight", h("h3", `Coverage by ${axes.length > 1 ? "" : dimensions[0][0]}`),
        axes.length > 1 && h(".wb-row", picker(0), "×", picker(1))),
      h(".wb-scroll", h("table",
        h("tr", h("td"), across.map((value) => h("th", { scope: "col" }, value))),
        down.map((a) => h("tr", h("th", { scope: "row" }, a), across.map((b) => square(a, b)))))),
      h("p.wb-small.wb-muted", "Accepted, + still to review. A dashed cell is short of cases. Click a cell to see only its cases.")));
  }
  return draw;
}
