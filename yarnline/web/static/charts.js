// Draw the page's ordinary charts with Plotly, which is large and so is loaded after the first paint.

import { element } from "./dom.js";
import { root } from "./shared.js";
import { local, ticks } from "./time.js";

const COLOURS = ["#4c84d9", "#e39a3b", "#3fa796", "#a779d4", "#d9698c", "#8aa63f", "#5bb8d9", "#8b95a5"];
const PATTERNS = ["", "/", ".", "\\", "x", "-", "|", "+"];
const OUTCOMES = { succeeded: ["green", "circle"], failed: ["red", "x"], killed: ["violet", "square"] };

function colour(name) {
  const probe = document.body.appendChild(element("i", { style: { color: `var(--${name})` } })), { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function trace({ name, form, x, y, width }, index) {
  const base = { name: name.replaceAll("&", "&amp;").replaceAll("<", "&lt;"), x, y }; // Plotly reads tags in a name.
  const own = COLOURS[index % COLOURS.length];
  const pattern = { shape: PATTERNS[index % PATTERNS.length], size: 7, solidity: 0.12, fgcolor: own, bgcolor: `${own}77` };
  if (form === "bar") return { ...base, type: "bar", width, offset: 0, marker: { color: own, pattern } };
  if (form === "dot") {
    const [color, symbol] = OUTCOMES[name] ?? ["blue", "circle-open"];
    return { ...base, mode: "markers", marker: { color: colour(color), symbol, size: 9 } };
  }
  if (form === "area") {
    return { ...base, mode: "lines", stackgroup: "one", line: { shape: "hv", width: 0, color: own }, fillcolor: `${own}77`, fillpattern: pattern };
  }
  const line = { capacity: ["ink", "solid"], pending: ["red", "dot"], physical: ["green", "dash"] }[form];
  return { ...base, mode: "lines", line: { shape: "hv", width: 1.5, color: colour(line[0]), dash: line[1] } };
}

/** Plotly has no time zones. So it gets true instants, and our own words for the ticks and the pointer. */
function draw(chart) {
  const { unit, series, range } = JSON.parse(chart.dataset.chart);
  const x = [...new Set(series.flatMap((each) => each.x))].sort((a, b) => a - b);
  const step = series[0].width ?? (x.length > 1 ? Math.min(...x.slice(1).map((at, index) => at - x[index])) : 60e3);
  const [since, until] = range ?? [x[0] - step / 2, x.at(-1) + 1.5 * step];
  const marks = ticks(since, until, chart.clientWidth - 70);
  const times = { x, y: x.map(() => 0), text: x.map(local), hovertemplate: "<b>%{text}</b><extra></extra>", mode: "markers", marker: { color: "rgba(0,0,0,0)" }, showlegend: false };
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("line"), automargin: true, fixedrange: true };
  const layout = {
    uirevision: "kept",
    barmode: "stack",
    showlegend: true,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("quiet"), family: getComputedStyle(chart).fontFamily, size: 11 },
    margin: { l: 10, r: 10, t: 6, b: 10 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    xaxis: { ...axis, type: "linear", range: [since, until], showgrid: false, tickangle: 0, tickvals: marks.map(([at]) => at), ticktext: marks.map(([, label]) => label), unifiedhovertitle: { text: " " } },
    yaxis: { ...axis, rangemode: "tozero", ticksuffix: ` ${unit}`, exponentformat: "none" },
  };
  chart.querySelector(".empty")?.remove();
  window.Plotly.react(chart, [times, ...series.map(trace)], layout, { displayModeBar: false, responsive: true });
}

const charts = () => document.querySelectorAll(".chart");
const onload = () => {
  for (const name of ["refresh", "restyle"]) document.addEventListener(name, () => charts().forEach(draw));
  charts().forEach(draw);
};
const onerror = () => charts().forEach((chart) => (chart.textContent = "The chart could not be loaded. Reload the page."));
document.head.append(element("script", { src: `${root}static/plotly.js`, onload, onerror }));
