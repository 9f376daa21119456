// Maintenance windows, reservations and holds on one timeline. What has no start or no end runs off the edge.
import { timeText, wallClock } from "../times.js";
import { colour, hover, label, roleColour, rowsAxis, TIME_TICKS } from "./style.js";

const BAR_HEIGHT = 17;
const PATTERNS = { window: "/", reservation: "", hold: "." };

export function calendar({ rows, now, start, end }, { width }) {
  const clock = (moment) => Date.parse(`${wallClock(moment)}Z`);
  // Rolling maintenance has a bar for each step, all in one row.
  const bars = rows.flatMap((row, y) => (row.steps.length ? row.steps : [row]).map((bar) => ({ ...bar, y })));
  const begins = bars.map((row) => Math.max(row.start ?? start, start));
  // A short window far ahead must still be wide enough to see.
  const ends = bars.map((row, index) => Math.max(Math.min(row.end ?? end, end), begins[index] + (end - start) / 300));
  const colours = bars.map((row) => (row.role ? roleColour(row.role) : colour("muted")));
  const span = (row) => [row.start && `From ${timeText(row.start)}`, row.end ? `Until ${timeText(row.end)}` : row.endless].filter(Boolean);
  // On a phone there is no room beside the bars, so each label stands above its bar.
  const narrow = width < 500;
  const rowHeight = narrow ? 44 : 30;
  const font = { color: colour("text") };
  const above = (row, y) => ({ text: label(row.label, 40), xref: "paper", x: 0, xanchor: "left", y, yshift: BAR_HEIGHT + 1, borderpad: 0, bgcolor: colour("surface"), showarrow: false, font });
  return [
    {
      key: "calendar",
      description: `Timeline: ${rows.map((row) => row.label).join("; ")}`,
      linkOf: (point) => bars[point.pointIndex].url,
      traces: [
        {
          type: "bar",
          orientation: "h",
          y: bars.map((bar) => bar.y),
          base: begins.map(wallClock),
          x: begins.map((begin, index) => clock(ends[index]) - clock(begin)),
          width: BAR_HEIGHT / rowHeight,
          marker: {
            color: colours,
            line: { width: 1, color: colours },
            pattern: { shape: bars.map((row) => PATTERNS[row.kind]), size: 6, solidity: 0.4 },
          },
          hoverinfo: "text",
          hovertext: bars.map((row) => hover(row.label, [...row.lines, ...span(row)])),
        },
      ],
      layout: {
        height: rows.length * rowHeight + 66,
        margin: { l: 0, r: 16, t: 20, b: 46 },
        barcornerradius: 3,
        barmode: "overlay",
        xaxis: { type: "date", range: [wallClock(start), wallClock(end)], tickformatstops: TIME_TICKS, tickangle: 0, nticks: width < 800 ? 4 : 10 },
        yaxis: { ...rowsAxis(rows.map((row) => label(row.label, width < 800 ? 30 : 46))), ...(narrow && { visible: false, range: [rows.length - 0.6, -0.7] }) },
        shapes: [{ type: "line", x0: wallClock(now), x1: wallClock(now), yref: "paper", y0: 0, y1: 1, line: { width: 1.5, color: colour("text") } }],
        annotations: [{ text: "now", x: wallClock(now), yref: "paper", y: 1, yanchor: "bottom", showarrow: false, font }, ...(narrow ? rows.map(above) : [])],
      },
    },
  ];
}
