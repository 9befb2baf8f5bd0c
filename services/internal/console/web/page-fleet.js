import { get } from "./api.js";
import { badge, card, h, name, note, render, small, table } from "./dom.js";
import { between, loss, number, plural, rate, span, when } from "./format.js";

const age = (seconds) => (seconds == null ? "none" : span(seconds));
const needed = (n) => (n ? number(n) : h("b.bad", null, "0"));
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const mebibytes = (bytes) => `${number(bytes / 2 ** 20)} MiB`;

export function fleet() {
  const body = h("div", null, note("Asking the fleet, which takes about 3 s…"));
  const heading = h("div.heading", null, h("h1", null, "Fleet"));
  function show(status) {
    const empty = (text) => (status.deaf ? "Not known until the console hears from NATS." : text);
    render(heading, h("h1", null, "Fleet"), h("span.faint", null, "Surveyed ", when(status.time)));
    render(body,
      card("health", status.problems.length ? h("b.bad", null, plural(status.problems.length, "problem")) : h("b.good", null, "No problems found"),
        h("ul.problems", null, status.problems.map((text) => h("li", null, text))),
        status.notes.map((text) => note(sentence(text)))),
      card("zones", "Zones", table(status.zones, empty("No zone reports. Start an aggregator and a proxy, or grl standalone."), [
        ["Zone", (z) => name(z.zone), "lead"],
        ["Clients", (z) => number(z.clients), "num"],
        ["Aggregators", (z) => needed(z.aggregators), "num"],
        ["Controllers", (z) => needed(z.controllers), "num"],
        ["Offered", (z) => rate(z.offered), "num"],
        ["Dropped", (z) => loss(z.dropped, "bad"), "num"],
        ["Age of totals", (z) => age(z.totals_age_seconds), "num"],
        ["Age of ratios", (z) => age(z.ratios_age_seconds), "num"],
        ["Archive lag", (z) => age(z.archive_lag_seconds), "num"],
      ])),
      card("roles", "Roles", table(status.roles, empty("No role answered. Check that they use the same NATS as the console."), [
        ["Role", (r) => [name(r.role), " ", r.not_ready ? badge("bad", "not ready") : r.troubles ? badge("warn", "in trouble") : badge("good", "ready")], "lead"],
        ["Serves", (r) => name(r.place ?? "everywhere")],
        ["Host", (r) => name(r.host)],
        ["Up for", (r) => between(r.started, status.time)],
        ["Version", (r) => name(r.version), "prose"],
      ])),
      card("servers", "NATS servers", table(status.servers, "No monitoring address is known. Give grl console each server's with --monitor.", [
        ["Server", (s) => [name(s.monitor), small(s.version)], "lead"],
        ["Connections", (s) => number(s.connections), "num"],
        ["Slow consumers now", (s) => number(s.slow_now?.length ?? 0), "num"],
        ["JetStream", (s) => (s.jetstream ? mebibytes(s.jetstream.used_bytes) : "none"), "num"],
      ])));
  }
  return { title: "Fleet", every: 5000, nodes: [heading, body], load: () => get("fleet"), show };
}
