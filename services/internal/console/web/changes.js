// The dialogs that change rules. Each names what it will do before it does it.
import { get, post, Refusal, token } from "./api.js";
import { h, name, note, render, toast } from "./dom.js";
import { exactRate, rate } from "./format.js";

const dialog = document.querySelector("dialog");
addEventListener("hashchange", () => dialog.close()); // It belongs to the page that opened it.

const field = (label, attributes) => h("label", null, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));
const tokenField = () => field("Token", { name: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
const reasonField = (required) => field("Reason", { name: "reason", required, maxlength: 256 });
const changed = () => dispatchEvent(new Event("refresh"));

// ask opens a dialog. submit is given the fields, and a function that says whether the dialog is still open.
function ask(title, body, verb, submit) {
  const error = h("p.error", { role: "alert" });
  const button = verb && h("button.primary", null, verb);
  const open = () => dialog.open && form.isConnected;
  async function onsubmit(event) {
    event.preventDefault();
    if (button.ariaBusy) return;
    [button.ariaBusy, error.textContent] = ["true", ""];
    try {
      toast(await submit(Object.fromEntries(new FormData(form)), open));
      if (open()) dialog.close();
    } catch (cause) {
      if (open()) error.textContent = cause.message;
      else toast(cause.message);
    }
    button.ariaBusy = null;
    changed();
  }
  const cancel = h("button", { type: "button", name: "cancel", onclick: () => dialog.close() }, verb ? "Cancel" : "Close");
  const form = h("form", { onsubmit }, h("h2", { id: "dialog-title" }, title), body, error, h("div.buttons", null, cancel, button));
  dialog.onclose = null;
  dialog.replaceChildren(form);
  dialog.showModal();
}

async function useToken(text) {
  const before = token.get();
  token.set(text.trim());
  const session = await get("session").catch((cause) => ({ cause }));
  if (session.signed_in) return "Signed in.";
  token.set(before);
  throw session.cause ?? new Error("That is not this console's token.");
}

export const signInByLink = (text) => useToken(text).then(toast, (cause) => toast(cause.message)).finally(changed);

export function signOut() {
  token.set("");
  toast("Signed out.");
  changed();
}

export async function signIn() {
  if (!(await get("session")).has_token) return explainReadOnly();
  ask("Sign in", [note("The token is the one that the console was started with. This tab keeps it until it closes."), tokenField()], "Sign in", (form) => useToken(form.token));
}

function explainReadOnly() {
  ask("This console is read-only", h("p", null, "To enable changes, restart it with ", h("code", null, "--console-token-file FILE"), " or ",
    h("code", null, "GRL_CONSOLE_TOKEN"), " set. ", h("code", null, "openssl rand -hex 16"), " makes a good token."));
}

const sentence = (text) => text.replace(/\.?$/, ".");

// preview shows what the server says of a change, and keeps only its answer to the latest question.
function preview(action, describe = (answer) => h("p", null, answer.summary)) {
  const element = h("div.preview", { role: "status" });
  let latest;
  let shown; // {question, answer}
  async function show(params) {
    const question = (latest = JSON.stringify(params));
    const answer = await get(`preview/${action}`, params).catch((cause) => ({ cause }));
    if (latest === question) {
      shown = answer.cause ? null : { question, answer };
      render(element, answer.cause ? h("p.warning", null, answer.cause.message) : [describe(answer), answer.warnings.map((text) => h("p.warning", null, h("bdi", null, text)))]);
    }
    return answer;
  }
  function clear() {
    latest = shown = null;
    render(element);
  }
  // read returns the preview of these fields. Someone who was faster than it is stopped if it warns.
  async function read(params, mustRead) {
    if (shown?.question === JSON.stringify(params)) return shown.answer;
    const answer = await show(params);
    if (answer.cause) throw answer.cause;
    if (mustRead || answer.warnings.length) throw new Error("Read the above, and press again to go ahead.");
    return answer;
  }
  return { element, show, clear, read };
}

// change asks for a change that has a preview, and for who is making it. fields picks
// what to preview from the form, and told words the server's answer.
async function change({ title, body, verb, effect, fields, told }) {
  const session = await get("session").catch((cause) => toast(`The console does not answer: ${cause.message}`));
  if (!session) return;
  if (!session.has_token) return explainReadOnly();
  const author = field("Your name", { name: "author", required: true, maxlength: 200, value: localStorage.getItem("author") });
  ask(title, [body, author, !session.signed_in && tokenField()], verb, async (form, open) => {
    let sent = false;
    try {
      if (form.token) await useToken(form.token);
      localStorage.setItem("author", form.author);
      const { seen } = await effect.read(fields(form), verb === "Approve");
      if (!open()) return "Cancelled. Nothing was changed.";
      sent = true;
      dialog.querySelector("[name=cancel]").textContent = "Close";
      dialog.onclose = () => sent && toast("The change had been sent, so closing does not cancel it. Waiting for the answer.");
      const outcome = await post(verb.toLowerCase(), { ...fields(form), author: form.author, reason: form.reason, seen });
      return [told(outcome), ...(outcome.warnings ?? [])].join(" ");
    } catch (cause) {
      const refused = cause instanceof Refusal && (cause.status < 500 || cause.status === 503);
      if (sent && !refused) throw new Error(`${sentence(cause.message)} The change may have been stored: look at the rules before you try again.`);
      if (sent && cause.status === 409) await effect.show(fields(form));
      throw new Error(`Nothing was changed: ${sentence(cause.message)}`);
    } finally {
      sent = false;
      if (open()) dialog.querySelector("[name=cancel]").textContent = "Cancel";
    }
  });
}

export function throttle(service, { caller = "", procedure = "" }) {
  const effect = preview("throttle", ({ edits, summary }) => [edits.map(({ after }) => h("p", null, `The limit will be ${exactRate(after.limit)}.`)), h("p", null, summary)]);
  const fields = (form) => ({ service, caller: form.caller, procedure: form.procedure, limit: form.limit, for: form.for });
  let typing;
  function oninput({ target }) {
    const asked = fields(Object.fromEntries(new FormData(target.form)));
    clearTimeout(typing);
    effect.clear();
    if (asked.limit) typing = setTimeout(() => effect.show(asked), 250);
  }
  change({
    title: ["Throttle ", name(service)],
    body: [
      note("One limit across all zones, which ends by itself. 0 blocks."),
      h("div.pair", { oninput },
        field("Caller", { name: "caller", value: caller, placeholder: "all" }),
        field("Procedure", { name: "procedure", value: procedure, placeholder: "all" }),
        field("Limit", { name: "limit", placeholder: "10/s or 600/min", required: true, autofocus: true }),
        field("For", { name: "for", value: "10m", placeholder: "10m, 4h or 1d", required: true })),
      effect.element,
      reasonField(true),
    ],
    verb: "Throttle", effect, fields,
    told: ({ edits }) => edits.map(({ after }) => `Set ${after.name} at ${exactRate(after.limit)}.`).join(" "),
  });
}

function lift(service, rule) {
  const effect = preview("lift", ({ edits, summary }) => [edits.map(({ before }) => h("p", null, `It now allows ${exactRate(before.limit)}.`)), h("p", null, summary)]);
  const fields = () => ({ service, rule: rule.name });
  effect.show(fields());
  change({
    title: ["Lift ", name(rule.name)],
    body: [note("The throttle on ", name(service), " ends now. Its other rules still hold."), effect.element, reasonField(false)],
    verb: "Lift", effect, fields, told: () => `Lifted ${rule.name}.`,
  });
}

function approve(service, rule) {
  const effect = preview("approve", ({ rule, enforce_in }) => [
    h("p", null, `The limit of ${exactRate(rule.limit_now)}${rule.scheduled ? ", which follows a schedule," : ""} on `, name(service), " will be enforced ",
      h("b", null, enforce_in ? `in ${enforce_in.join(", ")}` : "everywhere"), ". ", !rule.stale && `It now meets about ${rate(rule.offered)}.`),
    rule.reason && note(h("bdi", null, rule.reason)),
  ]);
  const fields = () => ({ service, rule: rule.name });
  effect.show(fields());
  change({ title: ["Approve ", name(rule.name)], body: effect.element, verb: "Approve", effect, fields, told: ({ summary }) => `${rule.name}: ${summary}` });
}

// ruleAction is the button, if any, that a rule offers.
export function ruleAction(service, rule) {
  const button = (verb, act) =>
    h("button", { "data-key": `${verb}\n${service}\n${rule.name}`, "aria-label": `${verb} ${rule.name}`, onclick: () => act(service, rule) }, verb);
  if (rule.source === "throttle") return button("Lift", lift);
  return rule.stage && rule.stage !== "enforced" && button("Approve", approve);
}
