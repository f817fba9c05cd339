// How labels and agreement figures read, in the judge lab and the agreement panel.
import { h } from "./dom.js";
import { badge } from "./parts.js";

// A half goes to the even side, as in the sentences that Python writes.
const whole = (number) => number % 1 === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);
export const percent = (share) => share == null ? "–"
  : `${share > 0 && share < 1 ? Math.min(99, Math.max(1, whole(100 * share))) : 100 * share}%`;

export const decimal = (number) => number.toFixed(2).replace("-0.00", "0.00").replace("-", "−");

export const bounded = ([value, low, high]) => `${decimal(value)} [${decimal(low)}, ${decimal(high)}]`;

export const word = (label) => label === true ? "Pass" : label === false ? "Fail" : String(label);

export const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}.`;

/** A label as a badge. `absent` names the lack of one. */
export function answer(label, absent = "None") {
  if (label === true || label === "pass") return badge("passed");
  if (label === false || label === "fail") return badge("failed");
  if (label === "n/a") return badge("n/a", "Does not apply");
  return h("span.wb-badge", { class: label == null ? "" : "wb-info" }, String(label ?? absent));
}
