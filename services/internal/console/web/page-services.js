import { get } from "./api.js";
import { h, name, render, serviceLink, small, table, tile } from "./dom.js";
import { amount, estimate, estimates, loss, number, pager, pressure, state, trafficColumns, unheard } from "./format.js";

export function services() {
  let all = [];
  let deaf = false;
  const pages = pager(draw);
  const tiles = h("div.tiles");
  const list = h("section.card", { id: "services" });
  const filter = h("input", { type: "search", placeholder: "Filter  ( / )", "aria-label": "Filter services", oninput: draw, onkeydown: openFirst });

  function openFirst(event) {
    if (event.key === "Enter") list.querySelector("a")?.click();
  }

  function empty() {
    if (all.length) return "No service has such a name. Try a part of it, or clear the filter.";
    return deaf ? "Not known until the console hears from NATS." : "No service has reported yet, and none has rules. Start a proxy and send it a request.";
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = all.filter((s) => words.every((word) => s.name.toLowerCase().includes(word)));
    render(list,
      table(pages.first(found).map((s) => (deaf || s.stale ? unheard(s) : s)), empty(), [
        ["Service", (s) => [serviceLink(s.name), " ", state(s, deaf)], "lead"],
        ["Pressure", (s) => pressure(s.unheard ? s : s.tightest)],
        ["Tightest rule", (s) => s.tightest && [name(s.tightest.name), small(amount(s.tightest))], "wide"],
        ...trafficColumns,
        ["Shadow", (s) => loss(s.shadow_dropped, "shadow"), "num"],
      ], (s) => s.name),
      pages.rest(found));
  }

  return {
    title: "Services",
    nodes: [h("div.heading", null, h("h1", null, "Services by pressure"), filter), tiles, estimates("A service's History has the counts."), list],
    load: () => get("services"),
    show(data) {
      [all, deaf] = [data.services, Boolean(data.deaf)];
      const live = all.filter((s) => !deaf && !s.stale);
      const known = !deaf && (!all.some((s) => s.stale) || live.some((s) => !s.silent));
      const sum = (key) => live.reduce((total, s) => total + s[key], 0);
      const limited = live.filter((s) => s.dropped > 0).length;
      render(tiles,
        tile("Services", deaf ? "–" : number(all.length)),
        tile("Being limited", known ? number(limited) : "–", limited ? "bad" : "plain"),
        tile("Offered", estimate(sum("offered"), known)),
        tile("Dropped", estimate(sum("dropped"), known), limited ? "bad" : "plain"));
      draw();
      this.every = list.querySelectorAll("tbody tr").length > 200 ? 3000 : 1000; // A thousand rows take a third of a second.
    },
  };
}
