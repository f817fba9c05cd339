// Two texts as one, from `agent_diff.word_diff`.
import { h } from "./dom.js";

export const diff = (parts) =>
  h(".wb-text.wb-diff", { dir: "auto" }, parts.map(([kind, words]) =>
    [/^\s*/.exec(words)[0], h({ same: "span", removed: "del", added: "ins" }[kind], words.trimStart())]));
