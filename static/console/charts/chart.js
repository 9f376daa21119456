// What all charts share: fetching, the loading, empty and failed states, the legend of roles, and a zoom that outlives
// a refresh. A kind of chart is the function KIND in KIND.js, from the server's data to panels: {key, title, traces, layout}.
import { get } from "../server.js";
import { baseLayout, CONFIG } from "./style.js";

const NARROWEST = 80; // pixels; a window that is minimised or being resized may have none
const charts = new WeakMap();
let plotly;

export function refreshCharts(root) {
  const holders = [...root.querySelectorAll("[data-chart]")];
  if (holders.length) loadPlotly().catch(() => {}); // it compiles while the data comes; a chart that needs it tells of a failure
  for (const holder of holders) if (!charts.has(holder)) charts.set(holder, new Chart(holder));
  return Promise.all(holders.map((holder) => charts.get(holder).refresh()));
}

document.addEventListener("themechange", () => {
  for (const holder of document.querySelectorAll("[data-chart]")) charts.get(holder)?.draw();
});

// Plotly is large, so only a page that has a chart loads it, and only once the rest of the page shows.
function loadPlotly() {
  plotly ??= new Promise((loaded, failed) => {
    const onerror = () => {
      plotly = undefined;
      failed(new Error("Plotly could not be fetched"));
    };
    const script = element("script", { src: document.querySelector("[data-plotly]").dataset.plotly, onload: loaded, onerror });
    requestAnimationFrame(() => setTimeout(() => document.head.append(script)));
  });
  return plotly;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class Chart {
  constructor(holder) {
    this.holder = holder;
    this.root = holder.querySelector(".chart");
    [this.status, this.legend, this.grid, this.remark] = this.root.children;
    this.panels = new Map();
    this.picked = null; // the role that is singled out
    new ResizeObserver(() => this.grid.clientWidth !== this.width && this.draw()).observe(this.root);
  }

  async refresh() {
    const source = this.holder.dataset.source;
    try {
      const kind = this.holder.dataset.chart;
      const [text, module] = await Promise.all([get(source).then((reply) => reply.text()), import(`./${kind}.js`)]);
      this.figuresOf = module[kind];
      const data = JSON.parse(text);
      if (!data.empty) await loadPlotly();
      await new Promise((resume) => setTimeout(resume)); // so that the browser shows one chart before it draws the next
      if (source !== this.holder.dataset.source || [...this.panels.values()].some((panel) => panel.dragging)) return;
      if (source !== this.source) for (const panel of this.panels.values()) panel.zoom = {};
      const changed = text !== this.text;
      Object.assign(this, { source, text, data });
      if (changed) await this.draw();
      this.show(this.data.empty ? "empty" : "ready", this.data.empty);
    } catch (error) {
      this.show("failed", `This chart could not be ${this.data ? "refreshed" : "loaded"}: ${error.message}. Trying again.`);
    }
  }

  show(state, words) {
    this.root.dataset.state = state;
    this.status.hidden = !words;
    if (words) this.status.textContent = words;
  }

  async draw() {
    this.width = this.grid.clientWidth;
    if (!this.data || this.width < NARROWEST) return;
    const roles = [this.data.roles ?? [], this.data.rooms ?? []].flat(); // free room is picked like a role, whose names have no spaces
    if (!roles.some((role) => role.name === this.picked)) this.picked = null;
    const { width, picked } = this;
    const view = { width, picked, dimmed: (role) => picked !== null && role.name !== picked };
    const figures = this.data.empty ? [] : this.figuresOf(this.data, view);
    this.drawLegend(figures.some((figure) => figure.wantsLegend) ? roles.filter((role) => !role.minor) : []);
    this.remark.textContent = this.data.remark ?? "";
    this.remark.hidden = !this.data.remark;

    for (const [key, panel] of this.panels) {
      if (figures.some((figure) => figure.key === key)) continue;
      panel.remove();
      this.panels.delete(key);
    }
    for (const { key } of figures) if (!this.panels.has(key)) this.panels.set(key, new Panel(this.grid, key));
    await Promise.all(figures.map((figure) => this.panels.get(figure.key).draw(figure)));
  }

  drawLegend(roles) {
    const focused = this.legend.querySelector(":focus")?.value;
    this.legend.replaceChildren(...roles.map((role) => this.legendButton(role)));
    [...this.legend.children].find((button) => button.value === focused)?.focus({ preventScroll: true });
  }

  legendButton(role) {
    const swatch = element("span", { className: role.folded && role.name !== this.picked ? "swatch hollow" : "swatch" });
    swatch.style.setProperty("--colour", `var(--role-${role.colour})`);
    const onclick = () => {
      this.picked = this.picked === role.name ? null : role.name;
      this.draw();
    };
    return element(
      "button",
      { type: "button", value: role.name, title: `Single out ${role.name}`, ariaPressed: this.picked === role.name, onclick },
      swatch,
      element("span", { className: "clipped" }, role.name),
      role.note ? element("span", { className: "muted" }, role.note) : "",
    );
  }
}

// For a panel whose lines are not roles.
function keyEntry({ name, colour, dash }) {
  const stroke = element("span", { className: "stroke" });
  Object.assign(stroke.style, { borderColor: colour, borderTopStyle: dash });
  return element("span", {}, stroke, name);
}

class Panel {
  constructor(grid, key) {
    this.zoom = {};
    this.title = element("h3");
    this.key = element("div", { className: "key" });
    this.reset = element("button", { type: "button", className: "button small reset", hidden: true }, "Reset zoom");
    this.plot = element("div", { className: "plot", role: "img" });
    this.root = grid.appendChild(element("div", { className: "panel" }, this.title, this.plot, this.key, this.reset));
    this.root.dataset.panel = key;
    this.reset.onclick = () => this.resetZoom();
    this.plot.addEventListener("pointerdown", () => {
      this.dragging = true;
      const released = new AbortController();
      released.signal.onabort = () => (this.dragging = false);
      for (const end of ["pointerup", "pointercancel", "contextmenu"]) {
        addEventListener(end, () => released.abort(), { signal: released.signal });
      }
    });
  }

  async draw(figure) {
    const first = !this.figure;
    this.figure = figure;
    this.title.textContent = figure.title ?? "";
    this.title.hidden = !figure.title;
    this.plot.ariaLabel = figure.description;
    this.reset.hidden = !Object.keys(this.zoom).length;
    this.key.replaceChildren(...(figure.lines ?? []).map(keyEntry));
    const layout = baseLayout(structuredClone(figure.layout));
    layout.width = this.root.clientWidth;
    for (const [axis, range] of Object.entries(this.zoom)) Object.assign(layout[axis], { range, autorange: false });
    await Plotly.react(this.plot, figure.traces, layout, CONFIG);
    if (first) this.listen();
  }

  // Plotly forgets a zoom when the range that it is given moves, as a range that ends now always does.
  listen() {
    this.plot.on("plotly_relayout", (change) => {
      for (const axis of ["xaxis", "yaxis"]) {
        if (`${axis}.range[0]` in change || `${axis}.range[1]` in change) this.zoom[axis] = [...this.plot.layout[axis].range];
      }
      this.reset.hidden = !Object.keys(this.zoom).length;
    });
    this.plot.on("plotly_doubleclick", () => setTimeout(() => this.resetZoom()));
    this.plot.on("plotly_click", ({ points }) => {
      const url = this.figure.linkOf?.(points[0]);
      if (url) location.assign(url);
    });
  }

  resetZoom() {
    this.zoom = {};
    this.draw(this.figure);
  }

  remove() {
    Plotly.purge(this.plot);
    this.root.remove();
  }
}
