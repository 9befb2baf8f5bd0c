// The dialogs that change rules. Each names what it will do before it does it.
import { get, post, token } from "./api.js";
import { h, name, note, render } from "./dom.js";
import { rate } from "./format.js";

const dialog = document.querySelector("dialog");
let toastTimer;
addEventListener("hashchange", () => dialog.close()); // It belongs to the page that opened it.

const field = (label, attributes) => h("label", null, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));
const tokenField = () => field("Token", { name: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
const reasonField = (required) => field("Reason", { name: "reason", required, maxlength: 256 });
const changed = () => dispatchEvent(new Event("refresh"));

function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), 6000);
}

function ask(title, body, verb, submit) {
  const error = h("p.error", { role: "alert" });
  const button = verb && h("button.primary", null, verb);
  async function onsubmit(event) {
    event.preventDefault();
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      toast(await submit(Object.fromEntries(new FormData(event.target))));
      dialog.close();
      changed();
    } catch (cause) {
      error.textContent = cause.message;
    }
    button.ariaBusy = null;
  }
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, verb ? "Cancel" : "Close");
  dialog.replaceChildren(h("form", { onsubmit }, h("h2", { id: "dialog-title" }, title), body, error, h("div.buttons", null, cancel, button)));
  dialog.showModal();
}

async function useToken(text) {
  token.set(text.trim());
  if ((await get("session")).signed_in) return;
  token.set("");
  throw new Error("That is not this console's token.");
}

export async function sign() {
  const session = await get("session");
  if (!session.has_token) return explainReadOnly();
  if (session.signed_in) {
    token.set("");
    return changed();
  }
  ask("Sign in", [note("The token is the one that the console was started with. This tab keeps it until it closes."), tokenField()], "Sign in", async (form) => {
    await useToken(form.token);
    return "Signed in.";
  });
}

function explainReadOnly() {
  ask("This console is read-only", h("p", null, "To enable changes, restart it with ", h("code", null, "--console-token-file FILE"), " or ",
    h("code", null, "GRL_CONSOLE_TOKEN"), " set. ", h("code", null, "openssl rand -hex 16"), " makes a good token."));
}

// change also asks who is making it, and for the token if the tab has none.
async function change(title, body, verb, submit) {
  const session = await get("session").catch((cause) => toast(`The console does not answer: ${cause.message}`));
  if (!session) return;
  if (!session.has_token) return explainReadOnly();
  const author = field("Your name", { name: "author", required: true, maxlength: 200, value: localStorage.getItem("author") });
  ask(title, [body, author, !session.signed_in && tokenField()], verb, async ({ token: text, ...form }) => {
    if (text) await useToken(text);
    localStorage.setItem("author", form.author);
    return submit(form);
  });
}

// preview shows what the server says of a change, and keeps only its answer to the latest question.
function preview(action) {
  const element = h("div.preview", { role: "status" });
  let latest;
  async function show(params) {
    latest = params;
    const lines = params && await get(`preview/${action}`, params).then(
      ({ summary, warnings }) => [h("p", null, summary), warnings.map((text) => h("p.warning", null, text))],
      (cause) => h("p.warning", null, cause.message));
    if (latest === params) render(element, lines);
  }
  return { element, show };
}

const told = (text, { warnings }) => [text, ...warnings].join(" ");

export function throttle(service, { caller = "", procedure = "", offered }) {
  const effect = preview("throttle");
  let typing;
  function oninput({ target }) {
    const asked = Object.fromEntries(["caller", "procedure", "limit", "for"].map((key) => [key, target.form.elements[key].value]));
    clearTimeout(typing);
    typing = setTimeout(() => effect.show(asked.limit && { service, ...asked }), 250);
  }
  change(["Throttle ", name(service)], [
    note(`One limit across all zones, which ends by itself. 0 blocks. This traffic now offers ${rate(offered)}.`),
    h("div.pair", { oninput },
      field("Caller", { name: "caller", value: caller, placeholder: "all" }),
      field("Procedure", { name: "procedure", value: procedure, placeholder: "all" }),
      field("Limit", { name: "limit", placeholder: "10/s or 600/min", required: true, autofocus: true }),
      field("For", { name: "for", value: "10m", placeholder: "10m, 4h or 1d", required: true })),
    effect.element,
    reasonField(true),
  ], "Throttle", async (form) => {
    const outcome = await post("throttle", { ...form, service });
    return told(outcome.edits.map(({ after }) => `Set ${after.name} at ${rate(after.limit)}.`).join(" "), outcome);
  });
}

function lift(service, rule) {
  const effect = preview("lift");
  effect.show({ service, rule: rule.name });
  change(["Lift ", name(rule.name)], [note("The throttle on ", name(service), " ends now. Its other rules still hold."), effect.element, reasonField(false)], "Lift",
    async (form) => told(`Lifted ${rule.name}.`, await post("lift", { ...form, service, rule: rule.name })));
}

function approve(service, rule) {
  change(["Approve ", name(rule.name)], [
    note("The limit of ", rate(rule.limit_now), " on ", name(service), ` takes its next step towards being enforced. It now meets ${rate(rule.offered)}.`),
    rule.stage === "soaking" && h("p.error", null, "Its soak is not over, or has failed."),
    rule.trouble && h("p.error", null, h("bdi", null, rule.trouble)),
    rule.reason && note(h("bdi", null, rule.reason)),
  ], "Approve", async (form) => {
    await post("approve", { ...form, service, rule: rule.name });
    return `Approved ${rule.name}.`;
  });
}

// ruleAction is the button, if any, that a rule offers.
export function ruleAction(service, rule) {
  const button = (verb, act) =>
    h("button", { "data-key": `${verb}\n${service}\n${rule.name}`, "aria-label": `${verb} ${rule.name}`, onclick: () => act(service, rule) }, verb);
  if (rule.source === "throttle") return button("Lift", lift);
  return rule.stage && rule.stage !== "enforced" && button("Approve", approve);
}
