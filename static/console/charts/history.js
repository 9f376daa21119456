// Shares over time, as steps: a sample holds until the next. Guarantees are dotted, and limits dashed.
import { timeText, wallClock } from "../times.js";
import { axisEnd, DIMMED, hover, percent, roleColour, timeAxis } from "./style.js";

export function history({ roles, times, start, end, panels }, { width, dimmed, picked }) {
  const x = times.map(wallClock);
  const when = times.map(timeText);
  const drawn = (role) => !role.folded || role.name === picked;
  return panels.map(({ key, title, series }) => {
    const bounds = series.flatMap((lines, index) => {
      const role = roles[index];
      const bound = (y, dash) => ({
        x,
        y,
        mode: "lines",
        line: { shape: "hv", color: roleColour(role), width: 1.25, dash },
        opacity: picked === null && roles.length > 1 ? 0.75 : 1,
        hoverinfo: "skip",
      });
      if (dimmed(role) || !drawn(role)) return [];
      return [lines.guarantee && bound(lines.guarantee, "2px,3px"), lines.limit && bound(lines.limit, "7px,4px")].filter(Boolean);
    });
    const held = series.flatMap((lines, index) => {
      const role = roles[index];
      if (!drawn(role)) return [];
      const against = (name, at) => (lines[name]?.[at] == null ? [] : [`${name} ${percent(lines[name][at])}`]);
      const words = (share, at) => [[percent(share), ...against("guarantee", at), ...against("limit", at)].join(", "), when[at]];
      return {
        x,
        y: lines.share,
        mode: "lines",
        line: { shape: "hv", color: roleColour(role), width: 1.6 },
        opacity: dimmed(role) ? DIMMED : 1,
        hoverinfo: dimmed(role) ? "skip" : "text",
        hovertext: lines.share.map((share, at) => (share === null ? "" : hover(role.name, words(share, at)))),
      };
    });
    const highest = axisEnd(Math.max(0, ...[...bounds, ...held].flatMap((trace) => trace.y)));
    return {
      key,
      title,
      description: `${title} of each role from ${timeText(start)} to ${timeText(end)}`,
      wantsLegend: roles.length > 1,
      traces: [...bounds, ...held],
      layout: {
        height: 250,
        xaxis: timeAxis(start, end, width),
        yaxis: { range: [-0.01 * highest, 1.06 * highest], tickformat: "~%", nticks: 6, fixedrange: true },
      },
    };
  });
}
