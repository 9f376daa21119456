import { wallClock } from "../times.js";

export const CONFIG = { displayModeBar: false, doubleClick: false, showSendToCloud: false, showTips: false, typesetMath: false };
export const DIMMED = 0.15;

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const roleColour = (role) => colour(`role-${role.colour}`);

// Plotly reads some HTML in labels and hovers, so all of people's text goes through here.
export const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function clipped(text, most) {
  if (text.length <= most) return text;
  const characters = [...text];
  const head = Math.floor((most - 1) / 3);
  return characters.length <= most ? text : [...characters.slice(0, head), "…", ...characters.slice(head + 1 - most)].join("");
}

export const label = (text, most) => inert(clipped(text, most));
export const hover = (heading, lines) => [`<b>${label(heading, 60)}</b>`, ...lines.map((line) => label(line, 90))].join("<br>");

export function percent(share) {
  return share > 0 && share < 0.001 ? "under 0.1%" : `${Number((share * 100).toFixed(share < 0.1 ? 1 : 0))}%`;
}

// An axis of shares ends just past the largest, and is the whole cluster while nothing is held.
export const axisEnd = (share) => (share ? Math.min(1, Math.max(0.01, share)) : 1);

export function baseLayout({ xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, ticklabelstandoff: 6 };
  return {
    font: { family: colour("sans"), size: 12, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 0, r: 8, t: 8, b: 24 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: {
      align: "left",
      bgcolor: colour("surface"),
      bordercolor: colour("line-strong"),
      font: { family: colour("sans"), size: 12, color: colour("text") },
    },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  };
}

// Rows are numbered rather than named, so that a name such as 2024 is never taken for a number or a date.
export function rowsAxis(labels) {
  return {
    tickvals: labels.map((_, row) => row),
    ticktext: labels,
    tickfont: { color: colour("text") },
    range: [labels.length - 0.5, -0.5],
    fixedrange: true,
    showgrid: false,
  };
}

export const TIME_TICKS = [
  { dtickrange: [null, 59_999], value: "%H:%M:%S" },
  { dtickrange: [60_000, 86_399_999], value: "%H:%M\n%a %-d %b" },
  { dtickrange: [86_400_000, 27 * 86_400_000], value: "%a %-d %b" },
  { dtickrange: [27 * 86_400_000, null], value: "%b %Y" },
];

export function timeAxis(start, end, width) {
  return { type: "date", range: [wallClock(start), wallClock(end)], tickformatstops: TIME_TICKS, showgrid: false, nticks: width < 500 ? 4 : 7, tickangle: 0 };
}
