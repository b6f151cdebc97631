// Starts the islands as soon as the page is parsed. Leptos's own script waits for the browser to be idle, with no
// time limit, and a busy or hidden tab may never be.
import load, * as islands from "./lakeward.js";

await load({ module_or_path: new URL("lakeward_bg.wasm", import.meta.url) });
islands.hydrate();
for (const island of document.querySelectorAll("leptos-island")) await islands[island.dataset.component](island);
