// The card that replays a range with another limit.
import { get } from "./api.js";
import { h, name, note, render, table } from "./dom.js";
import { count, exactRate, more } from "./format.js";

export function trialCard() {
  let asked = null; // {service, rule, from, to}
  let latest;
  const result = h("div", { role: "status" });
  const limit = h("input", { name: "limit", required: true, autocomplete: "off", placeholder: "10/s or 600/min" });
  const about = h("p.note");

  async function onsubmit(event) {
    event.preventDefault();
    const turn = (latest = Symbol());
    render(result, note("Replaying…"));
    const answer = await get("trial", { ...asked, limit: limit.value }, 40_000).catch((cause) => ({ cause }));
    if (turn !== latest) return;
    if (answer.cause) return render(result, h("p.error", null, `It could not be tried: ${answer.cause.message}.`));
    const { total, callers, notes } = answer;
    render(result,
      h("p", null, `At ${exactRate(answer.limit)}, the rules would have dropped `, h("b", null, `≈ ${count(total.would_drop)}`),
        ` of the service's ${count(total.offered)} requests. ${count(total.dropped)} were dropped.`),
      table(callers.rows, "", [
        ["Caller", (c) => name(c.name), "lead"],
        ["Offered", (c) => count(c.offered), "num"],
        ["Were dropped", (c) => count(c.dropped), "num"],
        ["Would be dropped", (c) => `≈ ${count(c.would_drop)}`, "num"],
      ]), more(callers), notes.map((text) => note(`Note: ${text}.`)));
  }

  const element = h("section.card", { id: "trial", hidden: true },
    h("h2", null, "Try another limit"), h("form.range", { onsubmit }, h("label", null, "Limit", limit), h("button", null, "Try")), about, result);
  return {
    element,
    // show takes what to replay, or nothing. A result stays until forget is called.
    show(question) {
      asked = question;
      element.hidden = !question;
      if (question) render(about, "Replays this range with ", name(question.rule), " enforced at that limit, beside today's other rules and no throttles. It changes nothing.");
    },
    forget() {
      latest = null;
      render(result);
    },
  };
}
