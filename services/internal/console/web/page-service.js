import { get } from "./api.js";
import { ruleAction, throttle } from "./changes.js";
import { chart } from "./chart.js";
import { badge, card, h, href, name, render, small, table, tile } from "./dom.js";
import {
  amount, between, estimate, estimates, loss, matches, mode, more, noSuchService, number, origin, pager, percent, pressure, rate, reach, span, state, trafficColumns, unheard,
} from "./format.js";
import { steadily } from "./steady.js";

// chooser is a list of the rules that a chart can show, after an option for none.
export function chooser(chosen, onchange, none) {
  const element = h("select", { "aria-label": "Traffic to chart", onchange: () => onchange(element.value) });
  return {
    element,
    show(names) {
      const options = [...new Set([...names, chosen()])].filter(Boolean).sort();
      render(element, h("option", { value: "" }, none()), options.map((value) => h("option", { value }, value)));
      if (element.value !== chosen()) element.value = chosen();
    },
  };
}

// recentChart is a card with the last minutes of history's counts.
function recentChart(id, title, what, control) {
  const plot = chart(`Offered and admitted requests a second, and the limit, for ${what}`, ["offered", "admitted", "limit", "shadow_limit"]);
  const caption = h("p.note", null, "Reading the counts…");
  function say(...text) {
    plot.element.hidden = true;
    render(caption, text);
  }
  function show(data, ...text) {
    const first = data.points.findIndex((p) => p.offered != null);
    if (first < 0) return say("Nothing was counted in the last five minutes. A request takes a few seconds to show here, and History has earlier ones.");
    plot.element.hidden = false;
    plot.show({ ...data, points: data.points.slice(Math.min(first, data.points.length - 30)) });
    render(caption, text, data.notes.join(" "));
  }
  return { element: h("section.card", { id }, h("div.heading", null, h("h2", null, title), control), plot.element, caption), say, show, close: plot.close };
}

export function service(params) {
  const service = params.get("service") ?? "";
  let rule = params.get("rule") ?? "";
  let charted;
  const rules = pager(() => dispatchEvent(new Event("refresh")));
  const [heading, notice, tiles, limited, tables] = [h("div.heading"), h("div", { id: "notice", role: "status" }), h("div.tiles"), h("div"), h("div")];
  const choice = chooser(() => rule, (value) => {
    rule = value;
    history.replaceState(null, "", href("service", { service, rule }));
    dispatchEvent(new Event("refresh"));
  }, () => (charted && !rule ? `Tightest: ${charted}` : "Tightest rule"));
  const [all, byRule] = [recentChart("all-chart", "All traffic", "all traffic"), recentChart("rule-chart", "By rule", "one rule", choice.element)];
  const body = h("div", null, tiles, estimates("The charts are counts, a few seconds behind."), h("div.halves", null, all.element, byRule.element), limited, tables);

  // The charts are fetched apart, and less often if they are costly, so that history never holds up the rest.
  let [fetching, nextCharts, fetchedFor] = [false, 0];
  async function refreshCharts() {
    const began = performance.now();
    if (fetching || (began < nextCharts && fetchedFor === charted)) return;
    [fetching, fetchedFor] = [true, charted];
    const answer = await get("recent", { service, rule: charted ?? "" }, 40_000).catch((cause) => ({ cause }));
    [fetching, nextCharts] = [false, began + 4 * (performance.now() - began)];
    if (!body.isConnected) return;
    steadily(() => {
      if (answer.cause) return [all, byRule].forEach((c) => c.say(`The counts are unknown: ${answer.cause.message}.`));
      const [ofAll, ofRule] = answer.plots;
      all.show(ofAll);
      if (ofRule && fetchedFor === charted) byRule.show(ofRule, ["Traffic under the rule ", name(charted), ". "], answer.budget && ["Only its busiest budget, now ", name(answer.budget), ". "]);
    });
  }

  const throttleButton = (target, tag = "button") => {
    const what = [target.caller, target.procedure].filter(Boolean).join(" ") || "the service";
    return h(tag, { "data-key": `throttle\n${target.caller}\n${target.procedure}`, "aria-label": `Throttle ${what}`, onclick: () => throttle(service, target) }, "Throttle");
  };
  const age = (seconds) => (seconds == null ? "none heard" : span(seconds));
  const parties = (id, title, key, list, empty) => card(id, `${title}s`, table(list.rows, empty, [
    [title, (row) => name(row[key]), "lead"], ...trafficColumns, ["", (row) => throttleButton(row), "act"],
  ], (row) => row[key]), more(list));

  function show(data) {
    const s = data.service;
    const unknown = data.deaf ? "Not known until the console hears from NATS." : s.stale && "Not known: the service's totals have stopped. The Fleet page may say why.";
    const heard = (list) => (unknown ? { rows: [] } : list);
    const figure = (label, value, tone) => tile(label, estimate(value, !unknown && !s.silent), !unknown && value > 0 ? tone : "plain");
    const noTraffic = unknown || "No traffic now. Send a request through a proxy of this service, or open History.";
    const gone = rule && !data.charted && !data.rules_unknown;
    render(heading, h("h1", null, name(service), " ", !data.missing && state(s, data.deaf)),
      !data.missing && h("div.buttons", null, h("a.button", { href: href("history", { service, rule }) }, "History"), throttleButton({}, "button.primary")));
    render(notice, data.missing ? h("section.card", null, noSuchService(service)) : gone && h("section.card", null,
      name(service), " has no rule ", name(rule), " now. It has ended or been removed, or the name is misspelt. ", h("a", { href: href("history", { service, rule }) }, "Look for it in History"), "."));
    body.hidden = Boolean(data.missing);
    render(tiles, figure("Offered", s.offered, "plain"), figure("Admitted", s.admitted, "plain"), figure("Dropped", s.dropped, "bad"), figure("Shadow would drop", s.shadow_dropped, "shadow"));
    charted = data.charted;
    choice.show(data.rules.map((r) => r.name));
    byRule.element.hidden = !data.rules.length;
    if (gone) byRule.say("Choose a rule to chart.");
    refreshCharts();
    render(limited, card("limited", "Who is being limited", table(heard(data.limited).rows, unknown || "Nobody.", [
      ["Caller", (b) => name(b.caller), "lead"],
      ["Procedure", (b) => name(b.procedure)],
      ["Rule", (b) => [name(b.rule), " ", b.quota && [badge("plain", "quota"), " "], b.shadow && badge("shadow", "shadow"), small(b.zones.join(", "))], "wide"],
      ["Drop ratio", (b) => h(b.shadow ? "b.shadow" : "b.bad", null, percent(b.ratio)), "num"],
      ["Offered", (b) => rate(b.offered), "num"],
      ["Dropped", (b) => (b.shadow ? [loss(b.offered * b.ratio, "shadow"), small("if enforced")] : loss(b.dropped, "bad")), "num"],
      ["", (b) => throttleButton(b), "act"],
    ], (b) => [b.caller, b.procedure, b.rule, b.shadow].join("\n")), more(heard(data.limited))));
    render(tables,
      card("rules", "Rules", table(rules.first(data.rules).map((r) => (unknown ? unheard(r) : r)),
        data.rules_unknown ? "Not known: the rules cannot be read." : "The service has no rules, so nothing is dropped. Add some with grl rules apply, or press Throttle.", [
        ["Rule", (r) => [h("a", { href: href("history", { service, rule: r.name }) }, name(r.name)), " ", mode(r), matches(r)], "lead"],
        ["Limit", (r) => [amount(r), reach(r), r.expires && small(`ends in ${between(data.now, r.expires)}`)]],
        ["Pressure", pressure],
        ["Last change", origin, "prose"],
        ["", (r) => ruleAction(service, r), "act"],
      ], (r) => r.name), rules.rest(data.rules)),
      h("div.halves", null, parties("callers", "Caller", "caller", heard(data.callers), noTraffic), parties("procedures", "Procedure", "procedure", heard(data.procedures), noTraffic)),
      card("zones", "Zones", table(data.deaf ? [] : data.zones.map((z) => (z.stale ? unheard(z) : z)), unknown || "No zone reports this service. Start a proxy for it, and send it a request.", [
        ["Zone", (z) => [name(z.zone), " ", z.stale && badge("warn", "stale"), z.failing_open && badge("bad", "failing open")], "lead"],
        ["Clients", (z) => (z.unheard ? "–" : number(z.clients)), "num"],
        ...trafficColumns,
        ["Age of totals", (z) => age(z.totals_age), "num"],
        ["Age of ratios", (z) => age(z.ratios_age), "num"],
      ])));
  }

  return {
    title: service,
    nodes: [heading, notice, body],
    load: () => get("service", { service, rule }),
    show,
    close: () => [all, byRule].forEach((c) => c.close()),
  };
}
