// Keeps the page fresh. Without scripts every page still works, but for its charts and its live log.
import { refreshCharts } from "./charts/chart.js";
import { followLogs } from "./log.js";
import { morph } from "./morph.js";
import { followParts } from "./parts.js";
import "./picking.js";
import { get, Refused, repeat } from "./server.js";
import { localiseTimes, timeText } from "./times.js";

const REFRESH_MS = 4000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
let freshAt = Date.now();

async function refreshText() {
  const url = location.href;
  try {
    const page = new DOMParser().parseFromString(await (await get(url)).text(), "text/html");
    if (url !== location.href) return;
    localiseTimes(page);
    morph(main, page.querySelector("main"));
    freshAt = Date.now();
    stale.hidden = true;
  } catch (error) {
    const cause = error instanceof Refused && error.status === 404 ? "This no longer exists" : "The server is not answering";
    stale.querySelector("span").textContent = `${cause}. You are looking at the cluster as of ${timeText(freshAt)}.`;
    stale.hidden = false;
  }
}

async function refresh() {
  await refreshText();
  followLogs(main);
  followParts(main);
  await refreshCharts(main);
}

// A choice that only changes one part of the page, such as a chart's period, keeps the visitor's place.
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-in-place] a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  refresh();
});

document.addEventListener("keydown", (event) => {
  const search = main.querySelector(".filters input:not([type=hidden])") ?? document.querySelector(".finder input");
  if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("click", async ({ target }) => {
  const source = document.getElementById(target.dataset.copies);
  if (!source) return;
  getSelection().selectAllChildren(source); // a page served over plain HTTP has no clipboard
  await navigator.clipboard?.writeText(source.textContent).catch(() => {});
});

// Filters that were left blank stay out of the URL.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters")) return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

// A form that was refused opens at its first fault, however long it is.
main.querySelector("form[method=post] [aria-invalid=true]")?.focus();

localiseTimes(document);
followLogs(main);
followParts(main);
refreshCharts(main);
// A page that stands still, such as a form or the accounts, only tries again for a chart that has failed.
const retry = async () => main.querySelector(".chart[data-state=failed]") && refreshCharts(main);
repeat(main.hasAttribute("data-live") ? refresh : retry, REFRESH_MS);
