import { get } from "./api.js";
import { ruleAction } from "./changes.js";
import { h, name, note, render, serviceLink, table, tile } from "./dom.js";
import { amount, estimate, estimates, loss, matches, mode, number, origin, pressure, reach, unheard } from "./format.js";

export function shadow() {
  const [tiles, list] = [h("div.tiles"), h("section.card", { id: "shadow" })];
  return {
    title: "Shadow rules",
    nodes: [h("div.heading", null, h("h1", null, "What shadow rules would drop")), tiles, estimates("A service's History has the counts."), list],
    load: () => get("shadow"),
    show({ rules, dropping, waiting, would_drop, deaf }) {
      render(tiles,
        tile("Shadow rules", number(rules.rows.length + rules.omitted)),
        tile("Over their limit", deaf ? "–" : number(dropping), dropping ? "shadow" : "plain"),
        tile("Would drop", estimate(would_drop, !deaf), would_drop ? "shadow" : "plain"),
        tile("Awaiting approval", number(waiting), waiting ? "warn" : "plain"));
      render(list, table(rules.rows.map((r) => (deaf || r.stale ? unheard(r) : r)),
        deaf ? "Not known until the console hears from NATS." : "No rule is in shadow. Give a rule mode: shadow to see what it would drop, before it drops anything.", [
        ["Rule", (r) => [serviceLink(r.service, r.name), " / ", name(r.name), " ", mode(r), matches(r)], "lead"],
        ["Limit", (r) => [amount(r), reach(r)]],
        ["Pressure", pressure],
        ["Would drop", (r) => loss(r.would_drop, "shadow"), "num"],
        ["Last change", origin, "prose"],
        ["", (r) => ruleAction(r.service, r), "act"],
      ], (r) => `${r.service}\n${r.name}`), rules.omitted > 0 && note(`And ${number(rules.omitted)} more, under less pressure. Each service's page has all of its own.`));
    },
  };
}
