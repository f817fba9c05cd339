// What an agent did inside, as made by `items.spans_view`: a tree, with a bar for each span's time.
import { h, text } from "./dom.js";

const INDENT_PX = 14;
const MAX_INDENTS = 8;

function line(span) {
  return h("summary.wb-span-line",
    h(".wb-span-name", { style: { paddingLeft: `${Math.min(span.depth, MAX_INDENTS) * INDENT_PX}px` } },
      h("span.wb-span-kind", span.kind),
      h("span.wb-clip", { dir: "auto", title: span.name }, span.name),
      span.error && h("span.wb-badge.wb-fail", span.is_paused ? "Paused" : "Error")),
    h(".wb-span-track", h(".wb-span-bar", { style: { left: `${span.bar[0]}%`, width: `${span.bar[1]}%` } })),
    h("span.wb-span-figures.wb-muted", span.figures));
}

function spanView(span, turn) {
  const view = h("details.wb-span", { "data-kind": span.kind, open: span.open }, line(span));
  // A tree may hold many long prompts, so each is drawn when it is first opened.
  const draw = () => view.open && view.children.length === 1 && view.append(h(".wb-span-body",
    span.error && h(".wb-text.wb-mono.wb-span-error", span.error),
    span.sections.map((section) => [
      h(".wb-label", section.title),
      section.turns ? h(".wb-turns", section.turns.map(turn)) : section.is_data ? h(".wb-text.wb-mono", section.text) : text(section.text)]),
    !span.error && span.sections.length === 0 && h("em.wb-muted", "No input or result was recorded.")));
  view.addEventListener("toggle", draw);
  draw();
  return view;
}

/** `turn` draws one message of a prompt or a reply. */
export const spanTree = (tree, turn) => tree && h("details.wb-fold.wb-spans", { open: tree.open },
  h("summary", tree.title), tree.spans.map((span) => spanView(span, turn)));
