import { get } from "./api.js";
import { chart } from "./chart.js";
import { badge, card, h, href, name, render, serviceLink, small, table, tile, toast } from "./dom.js";
import { amount, count, exactRate, iso, matches, mode, more, noSuchService, number, origin, reach, span, when } from "./format.js";
import { chooser } from "./page-service.js";
import { rangeControls } from "./range.js";
import { trialCard } from "./trial.js";

const filters = ["caller", "procedure", "zone"];
const seconds = (time) => Date.parse(time) / 1000;
const lost = (n, tone) => (n > 0 ? h(`b.${tone}`, null, count(n)) : h("span.faint", null, "0"));
const ruleName = (rule) => (rule ? name(rule) : "(not recorded)");

export function past(params) {
  // The address holds the whole view.
  const view = Object.fromEntries(["service", "rule", ...filters, "from", "to"].map((key) => [key, params.get(key) ?? ""]));
  const service = view.service;
  const link = (changes) => href("history", { ...view, ...changes });
  const trial = trialCard();
  let took = 0;
  function go(changes) {
    trial.forget();
    Object.assign(view, changes);
    history.pushState(null, "", link());
    dispatchEvent(new Event("refresh"));
  }

  const range = rangeControls((from, to) => go({ from, to }));
  const choice = chooser(() => view.rule, (rule) => go({ rule }), () => "All traffic");
  const plot = chart("Past requests a second, and the limit then", ["peak", "offered", "admitted", "dropped", "limit", "shadow_limit"], { height: 280, onRange: range.between });
  const [heading, notice, tiles, caption, tables] = [h("div.heading"), h("div", { id: "notice", role: "status" }), h("div.tiles.five"), h("p.note"), h("div")];
  const chartCard = h("section.card", { id: "chart" }, h("div.heading", null, choice.element, range.buttons), plot.element, caption);
  addEventListener("keydown", range.onkeydown);

  function copyLink(event) {
    event.preventDefault();
    history.replaceState(null, "", event.target.href);
    // Over plain HTTP a page has no clipboard.
    (navigator.clipboard?.writeText(location.href) ?? Promise.reject(new Error("no clipboard"))).then(
      () => toast("Copied a link to this view."), () => toast("The address bar now has a link to this view."));
  }

  function trouble(data) {
    if (data.missing === "service") return noSuchService(service);
    if (data.missing === "rule") return ["History knows of no rule ", name(view.rule), " of ", name(service), ". ", h("a", { href: link({ rule: "" }) }, "Show all traffic"), "."];
    if (data.failure) return `Past traffic is unknown, because it cannot be read: ${data.failure}.`;
    if (data.total.offered || data.peak) return null;
    if (!data.kept) return "History has no traffic of this service yet. Send it a request through a proxy, or bring in old traffic with grl history import.";
    const whole = link({ from: iso(data.kept.first), to: iso(Date.parse(data.kept.latest) + 1000) });
    return ["History has no such traffic in this range. It has the service from ", when(data.kept.first), " to ", when(data.kept.latest), ". ", h("a", { href: whole }, "Show all of that time"), "."];
  }

  function peakTile({ peak }) {
    if (!peak) return tile("Busiest second", "–");
    const limit = peak.limit != null ? `limit then ${exactRate(peak.limit)}` : peak.shadow_limit != null && `shadow limit then ${exactRate(peak.shadow_limit)}`;
    return tile("Busiest second", `${peak.estimate ? "≈ " : ""}${exactRate(peak.peak)}`, "plain", small(when(1000 * peak.time)), limit && small(limit));
  }

  function breakdown(key, title, list) {
    const by = (s) => s.drops?.filter((d) => d.dropped).map((d) => small(ruleName(d.rule), `: ${count(d.dropped)}`));
    return card(`${key}s`, `By ${key}`, table(list.rows, "", [
      [title, (s) => h("a", { href: link({ [key]: s.name }) }, name(s.name)), "lead"],
      ["Offered", (s) => count(s.offered), "num"],
      ["Admitted", (s) => count(s.admitted), "num"],
      ["Dropped", (s) => [lost(s.dropped, "bad"), by(s)], "num by"],
    ], (s) => s.name), more(list));
  }

  function show(data) {
    // Only late counts change a range that is over.
    this.every = seconds(data.now) - seconds(data.to) > 60 ? 120_000 : Math.max(3000, 5 * took);
    const problem = trouble(data);
    const counted = !data.missing && !data.failure;
    // Versions are numbered from the oldest, on the chart and in their table.
    const versions = data.versions.rows.map((v, i, all) => ({ ...v, mark: all.length - i }));
    range.show(data, view);
    choice.show(data.rules);
    render(heading, h("h1", null, "History of ", serviceLink(service), " ", h("span.badges", null, filters.filter((key) => view[key]).map((key) =>
      h("a.button.chip", { href: link({ [key]: "" }), "aria-label": `Remove the ${key} ${view[key]}` }, `${key} `, name(view[key]), " ×")))),
    h("a.button", { id: "link", href: link({ from: iso(data.from), to: iso(data.to) }), onclick: copyLink }, "Copy link"));
    render(notice, problem && h("section.card", null, problem));
    tiles.hidden = chartCard.hidden = !counted;
    trial.show(counted && view.rule && data.total.offered > 0 && { service, rule: view.rule, from: data.from, to: data.to });
    if (counted) {
      const { offered, admitted, dropped, shadow_dropped } = data.total;
      render(tiles, tile("Offered", count(offered)), tile("Admitted", count(admitted)), tile("Dropped", count(dropped), dropped ? "bad" : "plain"),
        tile("Shadow would have dropped", count(shadow_dropped), shadow_dropped ? "shadow" : "plain"), peakTile(data));
      plot.show(data, versions.flatMap((v) => {
        const [from, until] = [seconds(v.changed), v.until && seconds(v.until)];
        if (v.source === "throttle") return { from, to: Math.min(until, seconds(data.now)), text: v.mark };
        const removed = v.ended && !versions.some((next) => next.name === v.name && next.mark > v.mark);
        return removed ? [{ from, text: v.mark }, { from: until, text: `${v.mark} ends` }] : { from, text: v.mark };
      }));
      render(caption, "From ", when(data.from), " to ", when(data.to), ". ", data.step > 1 ? `Each point is the mean of ${span(data.step)}. ` : "Each point is a second. ",
        "Drag across the chart to zoom, or press ←, →, +, − or P. Numbers mark the changes below, and shading a throttle. ", [data.peak?.estimate, ...data.notes].join(" "));
    }
    render(tables,
      counted && data.total.offered > 0 && [
        h("div.halves", null, breakdown("caller", "Caller", data.callers), card("drops", "By rule", table(data.drops, "Nothing was dropped.", [
          ["Rule", (d) => (d.rule ? h("a", { href: link({ rule: d.rule }) }, name(d.rule)) : ruleName(d.rule)), "lead"],
          ["Dropped", (d) => lost(d.dropped, "bad"), "num"],
          ["Would have dropped", (d) => lost(d.shadow_dropped, "shadow"), "num"],
        ], (d) => d.rule))),
        h("div.halves", null, breakdown("procedure", "Procedure", data.procedures), breakdown("zone", "Zone", data.zones)),
      ],
      !data.missing && card("changes", "Limits and their reasons", table(versions, "No rule is known to have been in force then.", [
        ["Rule", (v) => [h("span.number", null, v.mark), " ", name(v.name), " ", v.ended ? badge("plain", `ended, was ${mode(v).textContent}`) : mode(v), matches(v)], "lead"],
        ["Limit then", (v) => [v.highest > v.limit_now && !v.quota ? `${number(v.limit_now)} to ${exactRate(v.highest)}` : amount(v), reach(v)]],
        ["Until", (v) => (v.until ? when(v.until) : "now")],
        ["Change", origin, "prose"],
      ]), more(data.versions)));
  }

  return {
    title: `History of ${service}`,
    every: 10_000,
    nodes: [heading, range.form, notice, tiles, chartCard, trial.element, tables],
    async load() {
      const began = performance.now();
      const data = await get("history", view, 40_000);
      took = performance.now() - began;
      return data;
    },
    show,
    close() {
      removeEventListener("keydown", range.onkeydown);
      plot.close();
    },
  };
}
