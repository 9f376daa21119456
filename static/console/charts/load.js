// Utilisation and the queue over time. The lines differ in dash and tone, since the other colours stand for roles.
import { timeText, wallClock } from "../times.js";
import { colour, hover, percent, timeAxis } from "./style.js";

const STROKES = [
  { tone: "accent", dash: "solid" },
  { tone: "muted", dash: "dotted" },
  { tone: "text", dash: "solid" },
  { tone: "warn", dash: "dashed" },
];
const DASHES = { solid: "solid", dotted: "2px,2px", dashed: "6px,3px" };

export function load({ times, start, end, resources, running, waiting }, { width }) {
  const x = times.map(wallClock);
  const panel = (key, title, lines, words, yaxis) => {
    const hovertext = times.map((time, at) => hover(timeText(time), lines.map(({ name, y }) => `${name}: ${y[at] === null ? "none" : words(y[at])}`)));
    return {
      key,
      title,
      description: `${title} from ${timeText(start)} to ${timeText(end)}. Now: ${lines.map(({ name, y }) => `${name} ${words(y.at(-1))}`).join(", ")}`,
      lines: lines.map(({ name, tone, dash }) => ({ name, dash, colour: colour(tone) })),
      traces: lines.map(({ name, y, tone, dash, filled }) => ({
        name,
        x,
        y,
        hovertext,
        hoverinfo: "text",
        mode: "lines",
        line: { shape: "hv", color: colour(tone), width: 1.6, dash: DASHES[dash] },
        ...(filled && { fill: "tozeroy", fillcolor: colour(`${tone}-soft`) }),
      })),
      layout: { height: 210, xaxis: timeAxis(start, end, width), yaxis: { fixedrange: true, nticks: 5, ...yaxis } },
    };
  };
  const most = Math.max(1, ...running, ...waiting);
  return [
    panel("utilisation", "Allocated", resources.map(({ name, shares }, at) => ({ name, y: shares, ...STROKES[at] })), percent, {
      range: [-0.01, 1.04],
      tickformat: "~%",
      dtick: 0.25,
    }),
    panel(
      "queue",
      "Tasks",
      [
        { name: "Waiting", y: waiting, tone: "warn", dash: "solid", filled: true },
        { name: "Running", y: running, tone: "busy", dash: "solid" },
      ],
      (count) => count.toLocaleString(),
      { range: [-0.01 * most, 1.08 * most], tickformat: ",d", ...(most < 5 && { dtick: 1 }) },
    ),
  ];
}
