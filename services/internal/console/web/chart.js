import uPlot from "./uplot/uPlot.esm.js";
import { h } from "./dom.js";
import { compact, rate } from "./format.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const height = 220;
const clock = uPlot.fmtDate("{MMM} {D} {HH}:{mm}:{ss}");
// For each least spacing of ticks in seconds, how they read.
const ticks = [[86400, "{MMM} {D}"], [60, "{HH}:{mm}"], [0, "{HH}:{mm}:{ss}"]].map(([least, text]) => [least, uPlot.fmtDate(text)]);

// Among hours, midnight reads as its date, or one day would look like another.
function tick(seconds, step) {
  const time = new Date(1000 * seconds);
  const midnight = step >= 3600 && time.getHours() === 0;
  return ticks.find(([least]) => midnight || step >= least)[1](time);
}

// chart draws lines of {key, label, tone, fill, limit}. A null value is a gap:
// what is not known is not drawn.
export function chart(label, lines) {
  const element = h("div.chart", { role: "img", "aria-label": label });
  const axis = { stroke: () => colour("faint"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false } };
  // With the pointer away, the legend gives the latest values.
  const shown = (plot, value, series, index) => (index == null ? plot.data[series]?.findLast((v) => v != null) : value);
  const plot = new uPlot({
    width: 300,
    height,
    padding: [10, 30, 0, 0],
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_plot, _least, most) => [0, 1.1 * most || 1] } },
    axes: [
      { ...axis, space: 76, size: 30, values: (_plot, times, _axis, _space, step) => times.map((t) => tick(t, step)) },
      { ...axis, size: 48, values: (_plot, values) => values.map(compact) },
    ],
    series: [
      { label: "Time", value: (_plot, t) => (t == null ? "latest" : clock(new Date(1000 * t))) },
      ...lines.map((line) => ({
        label: line.label,
        width: 2,
        stroke: () => colour(line.tone),
        fill: line.fill ? () => `${colour(line.tone)}22` : undefined,
        points: { show: false },
        value: (...args) => rate(shown(...args)),
        ...(line.limit && { dash: [6, 4], paths: uPlot.paths.stepped({ align: 1 }) }),
      })),
    ],
  }, [[], ...lines.map(() => [])], element);

  const sizes = new ResizeObserver(() => element.clientWidth && plot.setSize({ width: element.clientWidth, height }));
  sizes.observe(element);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.onchange = () => plot.redraw();
  return {
    element,
    show: (points) => plot.setData([points.map((p) => p.time), ...lines.map((line) => points.map((p) => p[line.key] ?? null))]),
    close() {
      scheme.onchange = null;
      sizes.disconnect();
      plot.destroy();
    },
  };
}
