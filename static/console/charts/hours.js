// Hours used and lost, stacked, and mean waits. The server names the steps, since it cut them in the period's zone.
import { colour, DIMMED, hover, roleColour } from "./style.js";

const WAIT_UNITS = [["hours", 3600], ["minutes", 60], ["seconds", 1]];
const number = (value) => value.toLocaleString(undefined, value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export function hours({ unit, step, parts, ticks, roles, used, lost, waits }, { width, dimmed }) {
  const x = parts.map((_, part) => part);
  const axis = (most) => {
    const tickvals = x.filter((part) => part % Math.ceil(x.length / most) === 0);
    return { tickvals, ticktext: tickvals.map((part) => ticks[part]), range: [-0.6, x.length - 0.4], showgrid: false, tickangle: 0 };
  };
  const traces = (series, what, style) =>
    roles.map((role, index) => ({
      x,
      y: series[index],
      opacity: dimmed(role) ? DIMMED : 1,
      hoverinfo: dimmed(role) ? "skip" : "text",
      hovertext: series[index].map((value, part) => (value === null ? "" : hover(role.name, [`${number(value)} ${what}`, parts[part]]))),
      ...style(roleColour(role)),
    }));
  const bars = (color) => ({ type: "bar", marker: { color, line: { color: colour("surface"), width: 0.5 } } });
  const dots = (color) => ({ mode: "lines+markers", line: { color, width: 1.25 }, marker: { color, size: 5 } });
  const panel = (key, title, height, most, drawn) => {
    const blank = drawn.every((trace) => trace.y.every((value) => !value));
    const yaxis = { rangemode: "tozero", tickformat: ",~r", nticks: 6, fixedrange: true, ...(blank && { range: [0, 1], showticklabels: false }) };
    const annotations = blank ? [{ text: "None in this period", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false, bgcolor: colour("surface") }] : [];
    const layout = { height, margin: { l: 44, r: 8, t: 8, b: 24 }, barmode: "stack", bargap: 0.25, xaxis: axis(width < 500 ? 4 : most), yaxis, annotations };
    return { key, title, description: `${title}, from ${parts[0]} to ${parts.at(-1)}`, wantsLegend: true, traces: drawn, layout };
  };
  const longest = Math.max(0, ...waits.flat());
  const [waitUnit, seconds] = WAIT_UNITS.find(([, length]) => longest >= 2 * length) ?? WAIT_UNITS.at(-1);
  const waited = waits.map((series) => series.map((wait) => wait && wait / seconds));
  return [
    panel("used", `${unit} used each ${step}`, 260, 11, traces(used, unit, bars)),
    panel("lost", `${unit} lost to eviction`, 180, 5, traces(lost, `${unit} lost`, bars)),
    panel("waits", `Mean wait before a start, in ${waitUnit}`, 180, 5, traces(waited, waitUnit, dots)),
  ];
}
