import { get } from "./api.js";
import { chart } from "./chart.js";
import { card, h, href, name, render, serviceLink, table, tile } from "./dom.js";
import { amount, compact, matches, mode, origin, rate, span } from "./format.js";
import { chooser } from "./page-service.js";

const ranges = [[1, "1 hour"], [24, "1 day"], [168, "1 week"], [672, "4 weeks"]];

export function past(params) {
  const [service, rule, hours] = [params.get("service") ?? "", params.get("rule") ?? "", params.get("hours") ?? "672"];
  const [tiles, caption, changes] = [h("div.tiles"), h("p.note"), h("div")];
  let chosen = rule;
  const links = h("div.buttons");
  const choice = chooser(() => chosen, (value) => {
    chosen = value;
    history.replaceState(null, "", href("history", { service, rule: chosen, hours }));
    dispatchEvent(new Event("refresh"));
  }, ["*", "All traffic"]);
  const plot = chart("Past requests a second, and the limit", [
    { key: "peak", label: "Busiest second", tone: "faint" },
    { key: "offered", label: "Offered", tone: "accent" },
    { key: "admitted", label: "Admitted", tone: "good", fill: true },
    { key: "limit", label: "Limit then", tone: "bad", limit: true },
    { key: "limit_now", label: "Limit now", tone: "warn", limit: true },
  ]);
  const drawLinks = () => render(links, ranges.map(([n, text]) =>
    h("a.button", { href: href("history", { service, rule: chosen, hours: n }), "aria-current": String(n) === hours && "true" }, text)));
  drawLinks();

  return {
    title: `History of ${service}`,
    every: 30_000,
    nodes: [
      h("div.heading", null, h("h1", null, "History of ", serviceLink(service)), links), tiles,
      h("section.card", null, h("div.heading", null, h("h2", null, "Past traffic"), choice.element), plot.element, caption), changes,
    ],
    load: () => get("history", { service, rule: chosen, hours }, 30_000),
    show(data) {
      drawLinks();
      choice.show(data.rules, data.charted);
      plot.show(data.points ?? []);
      render(tiles,
        tile("Requests", compact(data.offered)), tile("Busiest second", rate(data.peak)),
        tile("Dropped", compact(data.dropped), data.dropped ? "bad" : "plain"),
        tile("Shadow would have dropped", compact(data.shadow_dropped), data.shadow_dropped ? "shadow" : "plain"));
      render(caption, `Each point is ${span(data.step)}. `, data.notes.join(" "));
      render(changes, card("changes", "Limits and their reasons", table(data.changes, "No change is recorded.", [
        ["Rule", (r) => [name(r.name), " ", mode(r), matches(r)], "lead"],
        ["Limit", amount],
        ["Change", origin, "prose"],
      ])));
    },
    close: plot.close,
  };
}
