import { badge, h, name, small } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const dated = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const number = (n) => (n < 10 ? tenths : whole).format(n);
export const rate = (n) => (n == null ? "–" : `${number(n)}/s`);
export const percent = (share) => `${(share < 1 ? tenths : whole).format(100 * share)}%`;
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const when = (time) => h("time", { datetime: time, title: time }, dated.format(new Date(time)));

export function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${number(Math.max(0, seconds) / size)} ${unit}`;
}

// between takes both times from the server, so the browser's clock does not matter.
export const between = (from, to) => span(Math.round((new Date(to) - new Date(from)) / 1000));

export const loss = (n, tone) => (n > 0 ? h(`b.${tone}`, null, rate(n)) : h("span.faint", null, "0"));

export const trafficColumns = [
  ["Offered", (t) => rate(t.offered), "num"],
  ["Admitted", (t) => rate(t.admitted), "num"],
  ["Dropped", (t) => loss(t.dropped, "bad"), "num"],
];

// amount says how much a rule allows.
export const amount = (rule) => (rule.quota ? `quota ${rule.quota}` : rate(rule.limit_now));

// pressure shows offered traffic as a share of a rule's limit.
export function pressure(rule) {
  if (!rule) return h("span.faint", null, "no limit");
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
export function state(s) {
  return h("span.badges", null,
    s.stale && badge("warn", `stale for ${span(s.age)}`),
    !s.stale && s.stale_zones && badge("warn", `${plural(s.stale_zones, "zone")} stale`),
    s.silent && badge("plain", "no traffic"),
    s.failing_open && badge("bad", "failing open"),
    s.dropped > 0 && badge("bad", "limiting"),
    s.throttled && badge("warn", "throttled"),
    s.shadow_dropped > 0 && badge("shadow", "shadow would drop"));
}
