// The results panel.
import { fill } from "./dom.js";
import { explorer } from "./explorer.js";
import { overview, summary } from "./summary.js";

export function mount(root, data, call) {
  fill(root, overview(data, summary(data)), explorer(root, data, call));
}
