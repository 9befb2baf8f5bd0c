import { get } from "./api.js";
import { h, name, render, serviceLink, small, table, tile } from "./dom.js";
import { amount, loss, number, pressure, rate, state, trafficColumns } from "./format.js";

const pageSize = 50;

export function services() {
  let all = [];
  let most = pageSize;
  const tiles = h("div.tiles");
  const list = h("section.card", { id: "services" });
  const filter = h("input", { type: "search", placeholder: "Filter  ( / )", "aria-label": "Filter services", oninput: draw, onkeydown: openFirst });

  function openFirst(event) {
    if (event.key === "Enter") list.querySelector("a")?.click();
  }

  function showMore() {
    most *= 4;
    draw();
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = all.filter((s) => words.every((word) => s.name.toLowerCase().includes(word)));
    render(list,
      table(found.slice(0, most), all.length ? "No service has such a name." : "No service has reported yet, and none has rules. Start a proxy and send it a request.", [
        ["Service", (s) => [serviceLink(s.name), " ", state(s)], "lead"],
        ["Pressure", (s) => pressure(s.tightest)],
        ["Tightest rule", (s) => s.tightest && [name(s.tightest.name), small(amount(s.tightest))], "wide"],
        ...trafficColumns,
        ["Shadow", (s) => loss(s.shadow_dropped, "shadow"), "num"],
      ]),
      found.length > most && h("p.note", null, `The first ${number(most)} of ${number(found.length)}. `, h("button", { onclick: showMore }, "Show more")));
  }

  return {
    title: "Services",
    nodes: [h("div.heading", null, h("h1", null, "Services by pressure"), filter), tiles, list],
    load: () => get("services"),
    show(data) {
      all = data.services;
      const live = all.filter((s) => !s.stale);
      const sum = (key) => live.reduce((total, s) => total + s[key], 0);
      const limited = live.filter((s) => s.dropped > 0).length;
      render(tiles,
        tile("Services", number(all.length)),
        tile("Being limited", number(limited), limited ? "bad" : "plain"),
        tile("Offered", rate(sum("offered"))),
        tile("Dropped", rate(sum("dropped")), limited ? "bad" : "plain"));
      draw();
    },
  };
}
