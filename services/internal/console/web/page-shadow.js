import { get } from "./api.js";
import { ruleAction } from "./changes.js";
import { h, name, note, render, serviceLink, table, tile } from "./dom.js";
import { amount, loss, matches, mode, number, origin, pressure, rate, reach } from "./format.js";

export function shadow() {
  const [tiles, list] = [h("div.tiles"), h("section.card", { id: "shadow" })];
  return {
    title: "Shadow rules",
    nodes: [h("div.heading", null, h("h1", null, "What shadow rules would drop")), tiles, list],
    load: () => get("shadow"),
    show({ rules, dropping, waiting, would_drop }) {
      render(tiles,
        tile("Shadow rules", number(rules.rows.length + rules.omitted)),
        tile("Over their limit", number(dropping), dropping ? "shadow" : "plain"),
        tile("Would drop", rate(would_drop), would_drop ? "shadow" : "plain"),
        tile("Awaiting approval", number(waiting), waiting ? "warn" : "plain"));
      render(list, table(rules.rows, "No rule is in shadow.", [
        ["Rule", (r) => [serviceLink(r.service, r.name), " / ", name(r.name), " ", mode(r), matches(r)], "lead"],
        ["Limit", (r) => [amount(r), reach(r)]],
        ["Pressure", pressure],
        ["Would drop", (r) => [r.at_most && "at most ", loss(r.would_drop, "shadow")], "num"],
        ["Last change", origin, "prose"],
        ["", (r) => ruleAction(r.service, r), "act"],
      ]), rules.omitted > 0 && note(`And ${number(rules.omitted)} more, under less pressure. Each service's page has all of its own.`));
    },
  };
}
