import { get } from "./api.js";
import { ruleAction, throttle } from "./changes.js";
import { chart } from "./chart.js";
import { badge, card, h, href, name, note, render, small, table, tile } from "./dom.js";
import { amount, between, loss, matches, mode, number, origin, percent, pressure, rate, reach, span, state, trafficColumns } from "./format.js";

// chooser is a list of what a chart can show. Its first option leaves the choice to the server.
export function chooser(chosen, onchange, ...more) {
  const element = h("select", { "aria-label": "Traffic to chart", onchange: () => onchange(element.value) });
  return {
    element,
    show(names, charted) {
      const options = [["", chosen() || !charted ? "Tightest rule" : `Tightest: ${charted.name}`], ...more, ...names.toSorted().map((n) => [n, n])];
      render(element, options.map(([value, text]) => h("option", { value }, text)));
      const value = options.some(([v]) => v === chosen()) ? chosen() : "";
      if (element.value !== value) element.value = value;
    },
  };
}

export function service(params) {
  const service = params.get("service") ?? "";
  let rule = params.get("rule") ?? "";
  const [heading, tiles, caption, limited, tables] = [h("div.heading"), h("div.tiles"), h("p.note"), h("div"), h("div")];
  const choice = chooser(() => rule, (value) => {
    rule = value;
    history.replaceState(null, "", href("service", { service, rule }));
    dispatchEvent(new Event("refresh"));
  });
  const [plot, rulePlot] = ["all traffic", "one rule"].map((what) => chart(`Offered and admitted requests a second, and the limit, for ${what}`, [
    { key: "offered", label: "Offered", tone: "accent" },
    { key: "admitted", label: "Admitted", tone: "good", fill: true },
    { key: "limit", label: "Limit", tone: "bad", limit: true },
  ]));
  const chartCard = (title, control, ...body) => h("section.card", null, h("div.heading", null, h("h2", null, title), control), body);
  const ruleCard = chartCard("By rule", choice.element, rulePlot.element, caption);

  const throttleButton = (target, tag = "button") => {
    const what = [target.caller, target.procedure].filter(Boolean).join(" ") || "the service";
    return h(tag, { "data-key": `throttle\n${target.caller}\n${target.procedure}`, "aria-label": `Throttle ${what}`, onclick: () => throttle(service, target) }, "Throttle");
  };
  const age = (seconds) => (seconds == null ? "none heard" : span(seconds));
  const rest = (list) => list.omitted > 0 && note(`And ${number(list.omitted)} more.`);
  const parties = (id, title, key, list) => card(id, `${title}s`, table(list.rows, "No traffic.", [
    [title, (row) => name(row[key]), "lead"], ...trafficColumns, ["", (row) => throttleButton(row), "act"],
  ]), rest(list));

  function show(data) {
    const s = data.service;
    const known = (value) => (s.stale || s.silent ? "–" : rate(value));
    render(heading, h("h1", null, name(service), " ", state(s)),
      h("div.buttons", null, h("a.button", { href: href("history", { service, rule }) }, "History"), throttleButton({ offered: s.offered }, "button.primary")));
    render(tiles,
      tile("Offered", known(s.offered)), tile("Admitted", known(s.admitted)),
      tile("Dropped", known(s.dropped), s.dropped > 0 ? "bad" : "plain"),
      tile("Shadow would drop", known(s.shadow_dropped), s.shadow_dropped > 0 ? "shadow" : "plain"));
    choice.show(data.rules.map((r) => r.name), data.charted);
    render(caption, data.charted?.quota && "All keys together, with any requests of its callers and procedures that it does not count.", data.charted?.budget && ["Its busiest budget, now ", name(data.charted.budget), "."]);
    ruleCard.hidden = !data.charted;
    plot.show(data.points ?? []);
    rulePlot.show(data.rule_points ?? []);
    limited.classList.toggle("stale", Boolean(s.stale)); // Given undefined, it would flip.
    render(limited, card("limited", "Who is being limited", table(data.limited.rows, s.stale ? "Not known: the service's totals have stopped." : "Nobody.", [
      ["Caller", (b) => name(b.caller), "lead"],
      ["Procedure", (b) => name(b.procedure)],
      ["Rule", (b) => [name(b.rule || b.quotas.join(" or ")), " ", b.quotas && [badge("plain", "quota"), " "], b.shadow && badge("shadow", "shadow"), small(b.zones.join(", "))], "wide"],
      ["Drop ratio", (b) => h(b.shadow ? "b.shadow" : "b.bad", null, percent(b.ratio)), "num"],
      ["Offered", (b) => rate(b.offered), "num"],
      ["Dropped", (b) => (b.shadow ? [loss(b.offered * b.ratio, "shadow"), small("if enforced")] : loss(b.dropped, "bad")), "num"],
      ["", (b) => throttleButton(b), "act"],
    ]), rest(data.limited)));
    render(tables,
      card("rules", "Rules", table(data.rules, "The service has no rules, so nothing is dropped.", [
        ["Rule", (r) => [name(r.name), " ", mode(r), matches(r)], "lead"],
        ["Limit", (r) => [amount(r), reach(r), r.expires && small(`ends in ${between(data.now, r.expires)}`)]],
        ["Pressure", pressure],
        ["Last change", origin, "prose"],
        ["", (r) => ruleAction(service, r), "act"],
      ])),
      h(s.stale ? "div.halves.stale" : "div.halves", null, parties("callers", "Caller", "caller", data.callers), parties("procedures", "Procedure", "procedure", data.procedures)),
      card("zones", "Zones", table(data.zones, "No zone reports this service.", [
        ["Zone", (z) => [name(z.zone), " ", z.stale && badge("warn", "stale"), z.failing_open && badge("bad", "failing open")], "lead"],
        ["Clients", (z) => number(z.clients), "num"],
        ...trafficColumns,
        ["Age of totals", (z) => age(z.totals_age), "num"],
        ["Age of ratios", (z) => age(z.ratios_age), "num"],
      ])));
  }

  return {
    title: service,
    nodes: [heading, tiles, h("div.halves", null, chartCard("All traffic", null, plot.element), ruleCard), limited, tables],
    load: () => get("service", { service, rule }),
    show,
    close: () => [plot, rulePlot].forEach((p) => p.close()),
  };
}
