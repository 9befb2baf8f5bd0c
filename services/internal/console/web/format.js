import { badge, h, href, name, note, small } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const hundredths = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const number = (n) => (n < 10 ? tenths : whole).format(n);
export const rate = (n) => (n == null ? "–" : `${number(n)}/s`);
export const count = whole.format;
export const exactRate = (n) => `${(n < 100 ? hundredths : whole).format(n)}/s`;
// estimate is for a live rate, which is unknown if the console has not heard it.
export const estimate = (n, known) => (known ? `≈ ${rate(n)}` : "–");
export const percent = (share) => `${(share < 1 ? tenths : whole).format(100 * share)}%`;
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// Times are in UTC, as the commands and the export have them.
export const iso = (time) => `${new Date(time).toISOString().slice(0, 19)}Z`;
export const utc = (time) => iso(time).replace("T", " ").replace("Z", " UTC");
export const when = (time) => h("time", { datetime: iso(time), title: new Date(time).toLocaleString(undefined, { timeZoneName: "short" }) }, utc(time));

export const more = (list) => list.omitted > 0 && note(`And ${number(list.omitted)} more.`);

// pager keeps a long table short until someone asks for more, as each row is drawn each second.
export function pager(redraw) {
  let most = 50;
  function onclick() {
    most *= 4;
    redraw();
  }
  return {
    first: (rows) => rows.slice(0, most),
    rest: (rows) => rows.length > most && note(`The first ${number(most)} of ${number(rows.length)}. `, h("button", { onclick }, "Show more")),
  };
}

export const noSuchService = (service) =>
  ["No service named ", name(service), " has traffic, rules or history. Check the spelling in ", h("a", { href: href("", {}) }, "the list of services"), "."];
export const estimates = (...rest) => h("p.note.legend", null, "Rates are live estimates. ", rest);

export function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${number(Math.max(0, seconds) / size)} ${unit}`;
}

// between takes both times from the server, so the browser's clock does not matter.
export const between = (from, to) => span(Math.round((new Date(to) - new Date(from)) / 1000));

export const loss = (n, tone) => (n > 0 ? h(`b.${tone}`, null, rate(n)) : h("span.faint", null, n == null ? "–" : "0"));

// unheard takes the figures out of a service, a zone or a rule, so that none reads as zero.
export const unheard = (row) => ({ ...row, offered: null, admitted: null, dropped: null, shadow_dropped: null, would_drop: null, clients: null, unheard: true });

export const trafficColumns = [
  ["Offered", (t) => rate(t.offered), "num"],
  ["Admitted", (t) => rate(t.admitted), "num"],
  ["Dropped", (t) => loss(t.dropped, "bad"), "num"],
];

// amount says how much a rule allows.
export const amount = (rule) => (rule.quota ? `quota ${rule.quota}` : exactRate(rule.limit_now));

// pressure shows offered traffic as a share of a rule's limit.
export function pressure(rule) {
  if (!rule) return h("span.faint", null, "no limit");
  if (rule.unheard) return h("span.faint", null, "unknown");
  if (rule.quota && !rule.refusing) return h("span.faint", null, "refuses nobody");
  if (rule.quota) return badge(rule.mode === "shadow" ? "shadow" : "bad", "quota reached");
  if (rule.limit_now === 0) return badge(rule.mode === "shadow" ? "shadow" : "bad", "blocks");
  const tone = rule.mode === "shadow" ? "shadow" : rule.pressure > 1 ? "bad" : rule.pressure > 0.8 ? "warn" : "good";
  return h(`span.gauge.${tone}`, null,
    h("progress", { value: Math.min(rule.pressure, 1), "aria-hidden": "true" }),
    rule.pressure >= 10 ? `${number(rule.pressure)}×` : `${whole.format(100 * rule.pressure)}%`);
}

export function matches(rule) {
  const list = (names, all) => (names?.length ? name(names.join(", ")) : all);
  return small(list(rule.callers, "all callers"), " → ", list(rule.procedures, "all procedures"),
    rule.match && [", if ", name(rule.match)], rule.except && [", except ", name(rule.except)]);
}

export function reach(rule) {
  return small([rule.scope, rule.per && `per ${rule.per}`, rule.where && `in ${rule.where.join(", ")}`, rule.scheduled && "scheduled"].filter(Boolean).join(", "));
}

export function mode(rule) {
  if (rule.stage === "waiting") return badge("warn", "awaits approval");
  if (rule.mode === "shadow") return badge("shadow", rule.stage === "soaking" ? "shadow, soaking" : "shadow");
  return badge("plain", rule.enforce_in ? `enforced in ${rule.enforce_in.join(", ")}` : "enforced");
}

const sources = { file: "file", throttle: "throttle", rlc: "configurator" };

export function origin(rule) {
  return [
    h("div", null, h("b", null, sources[rule.source] ?? rule.source), rule.author && [" by ", name(rule.author)], ", ", when(rule.changed)),
    rule.reason && small(h("bdi", null, rule.reason)),
  ];
}

// state gives a service's badges.
export function state(s, deaf) {
  if (deaf) return h("span.badges", null, badge("warn", "unknown"));
  return h("span.badges", null,
    s.stale && badge("warn", `stale for ${span(s.age)}`),
    !s.stale && s.stale_zones && badge("warn", `${plural(s.stale_zones, "zone")} stale`),
    s.silent && badge("plain", s.last_heard ? `quiet since ${utc(s.last_heard)}` : "no traffic"),
    s.failing_open && badge("bad", "failing open"),
    s.dropped > 0 && badge("bad", "limiting"),
    s.throttled && badge("warn", "throttled"),
    s.shadow_dropped > 0 && badge("shadow", "shadow would drop"));
}
