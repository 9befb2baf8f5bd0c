import uPlot from "./uplot/uPlot.esm.js";
import { h } from "./dom.js";
import { compact, exactRate, utc } from "./format.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const inUTC = (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC");
// For each least spacing of ticks in seconds, how they read.
const ticks = [[86400, "{MMM} {D}"], [60, "{HH}:{mm}"], [0, "{HH}:{mm}:{ss}"]].map(([least, text]) => [least, uPlot.fmtDate(text)]);

// Among hours, midnight reads as its date, or one day would look like another.
function tick(seconds, step) {
  const midnight = step >= 3600 && seconds % 86400 === 0;
  return ticks.find(([least]) => midnight || step >= least)[1](inUTC(seconds));
}

// A value with a gap on each side has no line, so it gets a dot.
function alone(plot, series) {
  const values = plot.data[series];
  return values.flatMap((value, i) => (value != null && values[i - 1] == null && values[i + 1] == null ? [i] : []));
}

const lines = {
  peak: { label: "Busiest second", tone: "faint", width: 1 },
  offered: { label: "Offered", tone: "accent" },
  admitted: { label: "Admitted", tone: "good", fill: true },
  dropped: { label: "Dropped", tone: "bad" },
  limit: { label: "Limit", tone: "text", limit: true },
  shadow_limit: { label: "Shadow limit", tone: "shadow", limit: true },
};

// chart draws some of those lines. A null value is a gap: what is not known is not
// drawn. onRange, if given, is told of the times that someone drags across.
export function chart(label, keys, { height = 220, onRange } = {}) {
  const element = h("div.chart", { role: "img", "aria-label": label });
  const layer = h("div.marks");
  let [marks, step] = [[], 1];
  const axis = { stroke: () => colour("faint"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false } };
  // With the pointer away, the legend gives the last point that has traffic.
  const shown = (plot, index) => index ?? plot.data[1 + keys.indexOf("offered")]?.findLastIndex((v) => v != null);
  const legend = (format) => (plot, _value, series, index) => {
    const value = plot.data[series]?.[shown(plot, index)];
    return value == null ? "–" : format(value);
  };

  function dragged(plot) {
    const { left, width } = plot.select;
    if (width < 4) return;
    plot.setSelect({ left: 0, width: 0 }, false);
    onRange(Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x")));
  }

  function placeMarks(plot) {
    const { min, max } = plot.scales.x;
    const share = (time) => (100 * (Math.min(Math.max(time, min), max) - min)) / (max - min);
    const placed = (element, from, to) => {
      Object.assign(element.style, { left: `${share(from)}%`, width: to ? `${share(to) - share(from)}%` : "" });
      return element;
    };
    const visible = marks.filter(({ from, to = from }) => to >= min && from <= max).sort((a, b) => a.from - b.from || a.text - b.text);
    // Marks that are too close for a label each share one.
    const labels = [];
    for (const { from, text } of visible) {
      const last = labels.at(-1);
      if (last && ((share(from) - share(last.from)) * plot.over.clientWidth) / 100 < 24 + 20 * Math.min(last.texts.length, 3)) last.texts.push(text);
      else labels.push({ from, texts: [text] });
    }
    layer.replaceChildren(
      ...visible.map(({ from, to }) => placed(h(to ? "div.mark.band" : "div.mark"), from, to)),
      ...labels.map(({ from, texts }) => placed(h("span.number", null, texts.length > 3 ? `${texts[0]} … ${texts.at(-1)}` : texts.join(", ")), from)));
  }

  const plot = new uPlot({
    width: 300,
    height,
    padding: [onRange ? 22 : 10, 30, 0, 0],
    tzDate: inUTC,
    cursor: { y: false, drag: { x: Boolean(onRange), setScale: false }, bind: { dblclick: () => null } },
    hooks: { setSelect: onRange ? [dragged] : [], draw: [placeMarks] },
    scales: {
      x: { range: ({ data: [times] }) => (times.length ? [times[0], times.at(-1) + step] : [null, null]) },
      y: { range: (_plot, _least, most) => [0, 1.1 * most || 1] },
    },
    axes: [
      { ...axis, space: 76, size: 30, incrs: [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, ...[1, 2, 7, 28, 91, 364, 1820].map((days) => days * 86_400)],
        values: (_plot, times, _axis, _space, step) => times.map((t) => tick(t, step)) },
      { ...axis, size: 48, values: (_plot, values) => values.map(compact) },
    ],
    series: [
      { label: "Time", value: legend((t) => utc(1000 * t)) },
      ...keys.map((key) => lines[key]).map((line) => ({
        label: line.label,
        width: line.width ?? 2,
        stroke: () => colour(line.tone),
        fill: line.fill ? () => `${colour(line.tone)}22` : undefined,
        points: { show: false, filter: alone, size: 7, fill: () => colour(line.tone) },
        value: legend(exactRate),
        ...(line.limit && { dash: [6, 4], paths: uPlot.paths.stepped({ align: 1 }) }),
      })),
    ],
  }, [[], ...keys.map(() => [])], element);
  plot.over.append(layer);

  const sizes = new ResizeObserver(() => element.clientWidth && plot.setSize({ width: element.clientWidth, height }));
  sizes.observe(element);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.onchange = () => plot.redraw();
  return {
    element,
    // show takes marks of {from, text} for a moment, or {from, to, text} for a length of time.
    show(data, newMarks = []) {
      [marks, step] = [newMarks, data.step];
      const columns = keys.map((key) => data.points.map((p) => (key === "peak" && step === 1 ? null : p[key] ?? null)));
      plot.setData([data.points.map((p) => p.time), ...columns]);
      element.querySelectorAll(".u-series").forEach((entry, i) => (entry.hidden = i > 0 && columns[i - 1].every((v) => v == null)));
    },
    close() {
      scheme.onchange = null;
      sizes.disconnect();
      plot.destroy();
    },
  };
}
