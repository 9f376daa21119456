// Every GPU is a square, filled from the left by the roles that hold it. An agent's devices stand side by side, and
// agents are grouped by model. One path a role draws them all, since thousands of marks would be slow; an invisible
// heatmap on the same grid gives the hovers.
import { clipped, colour, DIMMED, hover, inert, label, percent, roleColour } from "./style.js";

const MOST_NAMED_AGENTS = 60;
const WANTED_HEIGHT = 600; // with no names; pixels, as all lengths here
const HEADING_HEIGHT = 26;
const NAME_HEIGHT = 20;

export function gpus({ roles, holders, models, agentUrl, rooms: [freeRoom, strandedRoom] }, { width, dimmed, picked }) {
  const grid = arrange(models, width);
  const shape = (path, fillcolor, opacity = 1) => ({ type: "path", path, fillcolor, opacity, line: { width: 0 } });
  const { free, stranded, struck, away, held } = outlines(grid, roles, holders);
  const outline = (path, color) => ({ ...shape(path, "rgba(0,0,0,0)"), line: { width: 1, color } });
  const note = (text, x, y, font) => ({ text, x, y, font, xanchor: "left", yanchor: "bottom", showarrow: false, borderpad: 0 });
  const cells = grid.rows.map(() => Array(grid.columns).fill(null));
  for (const device of grid.devices) cells[device.row][device.column] = device;
  return [
    {
      key: "gpus",
      description: models.map((model) => `${model.name}: ${model.summary}`).join("; "),
      wantsLegend: true,
      linkOf: ({ pointIndex: [row, column] }) => agentUrl && agentUrl.replace("NAME", encodeURIComponent(cells[row][column].agent.name)),
      traces: [
        {
          type: "heatmap",
          x: Array.from({ length: grid.columns + 1 }, (_, column) => column * grid.cell),
          y: [...grid.rows, grid.height],
          z: cells.map((row) => row.map((device) => device && device.slices.reduce((sum, slice) => sum + slice.share, 0))),
          hovertext: cells.map((row) => row.map((device) => (device ? describe(device, holders) : ""))),
          hoverinfo: "text",
          hoverongaps: false,
          showscale: false,
          zsmooth: false,
          opacity: 0,
        },
      ],
      layout: {
        height: Math.max(grid.height, 10),
        margin: { l: 0, r: 0, t: 0, b: 0 },
        ...(grid.named && { dragmode: false }),
        xaxis: { visible: false, range: [0, width] },
        yaxis: { visible: false, range: [grid.height, 0] },
        shapes: [
          shape(free, colour(picked === freeRoom.name ? "text" : "track")),
          shape(stranded, colour({ [freeRoom.name]: "text", [strandedRoom.name]: "bad" }[picked] ?? "bad-soft")),
          outline(struck, colour("bad")),
          outline(away, colour("muted")),
          ...roles.map((role, index) => shape(held[index], roleColour(role), dimmed(role) ? DIMMED : 1)),
        ].filter(({ path }) => path),
        annotations: [
          ...grid.headings.map(({ model, y }) =>
            note(`<b>${label(model.name, 30)}</b>  ${inert(model.summary)}`, 0, y - 4, { color: colour("text") }),
          ),
          ...grid.names.map(({ text, x, y }) => note(inert(text), x, y - 1, { size: 11 })),
        ],
      },
    },
  ];
}

// So that agents of eight devices, with a gap between them, fill the width.
function roomyCell(agents, width) {
  const across = Math.max(1, Math.round(width / (agents <= 4 ? 340 : 180)));
  return Math.min(40, width / (9 * across - 1));
}

const tightCell = (cells, width) => Math.max(5, Math.min(16, Math.sqrt((width * WANTED_HEIGHT) / cells)));

// Gives each device a row and a column. Headings and names take rows of their own, so the grid's rows differ in height.
function arrange(models, width) {
  const agents = models.flatMap((model) => model.agents);
  const named = agents.length <= MOST_NAMED_AGENTS;
  const needed = agents.reduce((sum, [, count]) => sum + count + 1, 0);
  const cell = Math.floor(named ? roomyCell(agents.length, width) : tightCell(needed, width));
  const grid = { named, cell, columns: Math.floor(width / cell), height: 0, rows: [], devices: [], headings: [], names: [] };
  const addRow = (height) => {
    grid.rows.push(grid.height);
    grid.height += height;
  };

  for (const model of models) {
    addRow(grid.rows.length ? HEADING_HEIGHT + 8 : HEADING_HEIGHT);
    grid.headings.push({ model, y: grid.height });
    const longestName = Math.min(24, Math.max(...model.agents.map(([name]) => name.length)));
    let [column, lastCount] = [Infinity, 0];
    // Without names, agents of one size start a row of their own, so that they stand in columns.
    for (const [name, count, state, slices, stranded = [], cause, withdrawn = []] of named ? model.agents : model.agents.toSorted((a, b) => b[1] - a[1])) {
      const span = named ? Math.max(count, Math.ceil((longestName * 6.5) / cell)) : count;
      if (column + span > grid.columns || (!named && count !== lastCount)) {
        if (named) addRow(NAME_HEIGHT);
        else if (lastCount && count !== lastCount) addRow(cell / 2);
        addRow(cell);
        column = 0;
      }
      if (named) {
        const text = state === "active" ? clipped(name, 24) : `${clipped(name, Math.max(8, Math.floor((span * cell) / 6.5) - state.length - 2))} (${state})`;
        grid.names.push({ text, x: column * cell, y: grid.rows.at(-1) });
      }
      const byDevice = Map.groupBy(slices, ([device]) => device);
      for (let number = 0; number < count; number++) {
        if (column + number >= grid.columns) {
          addRow(cell); // more devices than fit across
          column = -number;
        }
        const held = (byDevice.get(number) ?? []).map(([, thousandths, holder, job]) => ({ share: thousandths / 1000, holder, job }));
        const strandedBy = stranded.includes(number) && cause;
        grid.devices.push({ agent: { name, state }, model, number, slices: held, strandedBy, failed: withdrawn.includes(number), row: grid.rows.length - 1, column: column + number });
      }
      [column, lastCount] = [column + span + 1, count];
    }
  }
  return grid;
}

function outlines({ devices, rows, cell }, roles, holders) {
  const side = cell - (cell >= 16 ? 3 : 1);
  const box = (x, y, across, down = side) => `M${x},${y}H${x + across}V${y + down}H${x}Z`;
  const paths = { free: "", stranded: "", struck: "", away: "", held: roles.map(() => "") };
  for (const { agent, slices, strandedBy, failed, row, column } of devices) {
    const [left, top] = [column * cell, rows[row]];
    let used = 0;
    for (const { share, holder } of slices) {
      paths.held[holders[holder][1]] += box(left + used * side, top, share * side);
      used += share;
    }
    if (failed || agent.state !== "active") paths.away += box(left + 0.5, top + 0.5, side - 1, side - 1);
    else if (used < 1) paths[strandedBy ? "stranded" : "free"] += box(left + used * side, top, (1 - used) * side);
    if (strandedBy && (1 - used) * side >= 3) paths.struck += `M${left + used * side},${top + side}L${left + side},${top}`;
  }
  return paths;
}

function describe({ agent, model, number, slices, strandedBy, failed }, holders) {
  const free = 1 - slices.reduce((sum, slice) => sum + slice.share, 0);
  const lines = slices.slice(0, 8).map(({ share, holder, job }) => `${percent(share)}  ${clipped(holders[holder][0], 50)}, job ${job}`);
  if (slices.length > 8) lines.push(`and ${slices.length - 8} more`);
  if (failed) lines.push("It has failed");
  else if (agent.state !== "active") lines.push(`The agent is ${agent.state}`);
  else if (free > 0.0005) lines.push(`${slices.length ? `${percent(free)}  free` : "Free"}${strandedBy ? `, but stranded: ${strandedBy}` : ""}`);
  return hover(`${agent.name}, GPU ${number}`, [model.name, ...lines]);
}
