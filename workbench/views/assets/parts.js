// Small pieces that every view shares.
import { h } from "./dom.js";

const OUTCOMES = {
  passed: ["✓", "Pass", "wb-pass"],
  failed: ["✕", "Fail", "wb-fail"],
  paused: ["‖", "Paused", "wb-fail"],
  agent_error: ["✕", "Agent error", "wb-fail"],
  error: ["!", "Error", "wb-warn"],
  scored: ["•", "Scored", "wb-info"],
  "n/a": ["–", "Not applicable", ""],
  pending: ["…", "Not scored yet", ""],
};

/** An outcome as a badge, in its own words or in those given. */
export function badge(outcome, words) {
  const [sign, name, tone] = OUTCOMES[outcome];
  return h("span.wb-badge", { class: tone }, `${sign} ${words ?? name}`);
}

/** An outcome as its sign alone. */
export function sign(outcome) {
  const [mark, name, tone] = OUTCOMES[outcome];
  return h("span.wb-badge.wb-sign", { class: tone, role: "img", title: name, "aria-label": name }, mark);
}

/** `tone` is "info", "pass", "warn" or "fail". */
export const notice = (words, tone = "warn") =>
  h(".wb-notice", { class: `wb-${tone}`, role: tone === "fail" ? "alert" : "status" }, words);

/** An interval as a band on a track from 0 to 1, with a mark at the estimate. */
export function interval(value, low, high) {
  const share = (number) => `${100 * Math.min(1, Math.max(0, number))}%`;
  return h("span.wb-interval", { "aria-hidden": true },
    h("span", { style: { left: share(low), width: share(high - Math.max(0, low)) } }),
    h("span", { style: { left: share(value) } }));
}

/** `heads` are text; `rows` are arrays of text or nodes. */
export const table = (heads, rows) =>
  h(".wb-scroll", h("table.wb-table",
    h("thead", h("tr", heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", rows.map((row) => h("tr", row.map((cell) => h("td", cell)))))));

/** A legend of shortcuts, as in `{ "↑ ↓": "move" }`. Touch screens don't show it. */
export const hints = (meanings) =>
  h(".wb-keys", Object.entries(meanings).map(([names, meaning]) =>
    h("span", names.split(" ").map((name) => [h("kbd", name), " "]), meaning)));

export const count = (number) => number.toLocaleString("en");
