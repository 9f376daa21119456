// Parts of a page that take a while to work out are fetched after it shows, and again every `data-every` seconds.
import { morphChildren } from "./morph.js";
import { get, repeat } from "./server.js";
import { localiseTimes } from "./times.js";

const USUAL_SECONDS = 4;
const followed = new WeakSet();

export function followParts(root) {
  for (const part of root.querySelectorAll("[data-part]")) {
    if (!followed.has(part)) repeat(() => fill(part), 1000 * (part.dataset.every ?? USUAL_SECONDS), { atOnce: true });
    followed.add(part);
  }
}

async function fill(part) {
  if (!part.isConnected) return false;
  try {
    const fresh = document.createElement("template");
    fresh.innerHTML = await (await get(part.dataset.part)).text();
    localiseTimes(fresh.content);
    part.querySelector(":scope > :is(.loading, .failure)")?.remove();
    morphChildren(part, fresh.content);
  } catch (error) {
    part.querySelector(":scope > :is(.loading, .failure)")?.remove();
    const textContent = `This could not be ${part.children.length ? "refreshed" : "loaded"}: ${error.message}. Trying again.`;
    part.prepend(Object.assign(document.createElement("p"), { className: "note error failure", role: "status", textContent }));
  }
}
