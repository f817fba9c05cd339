// The words of whatever a rater may see, in English unless a page has chosen another language.
import { en } from "./strings_en.js";

const KEYS = new Map(Object.entries(en).map(([key, words]) => [words, key]));
let strings = en;

export function useStrings(chosen) {
  strings = { ...en, ...chosen };
}

/** `t("skipped", { n: 2 })` */
export function t(key, values = {}) {
  const words = (values.n === 1 && strings[`${key}One`]) || strings[key];
  return words.replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString("en"));
}

/** A title that Python wrote in English. */
export const translated = (words) => strings[KEYS.get(words)] ?? words;
