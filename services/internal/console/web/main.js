// Routing and refreshing. A page is a function of its parameters that returns
// {title, nodes, load, show}, and may add every (milliseconds) and close.
import { get, Refusal } from "./api.js";
import { signIn, signInByLink, signOut } from "./changes.js";
import { span } from "./format.js";
import { fleet } from "./page-fleet.js";
import { past } from "./page-history.js";
import { service } from "./page-service.js";
import { services } from "./page-services.js";
import { shadow } from "./page-shadow.js";
import { steadily } from "./steady.js";

const pages = new Map(Object.entries({ services, service, history: past, shadow, fleet }));
const [main, banner, pulse, signButton, problems] = ["main", "#banner", "#pulse", "#sign", "#problems"].map((s) => document.querySelector(s));
const lateAfter = 4000;

let current; // the page, with when it was last heard of and what is wrong

function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const params = new URLSearchParams(query);
  if (params.has("token")) {
    signInByLink(params.get("token"));
    history.replaceState(null, "", "#/");
  }
  const name = pages.has(path) ? path : "services";
  const first = !current;
  current?.close?.();
  current = { every: 1000, heard: performance.now(), ...pages.get(name)(params) };
  document.title = `${current.title} · GRL`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.pages.split(" ").includes(name) ? "page" : null;
  main.style.top = "";
  main.replaceChildren(...current.nodes);
  if (!first) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  refresh();
}

async function refresh() {
  const page = current;
  const turn = (page.turn = Symbol());
  const latest = () => page === current && page.turn === turn;
  try {
    const data = await page.load();
    if (!latest()) return;
    steadily(() => page.show(data));
    Object.assign(page, { heard: performance.now(), loaded: true, failure: "", deaf: data.deaf, warnings: data.warnings });
  } catch (cause) {
    if (!latest()) return;
    page.failure = cause instanceof Refusal ? cause.message : `The console does not answer (${cause.message}).`;
  }
  showFreshness();
  setTimeout(() => latest() && !document.hidden && refresh(), page.failure ? 2000 : page.every);
}

// showFreshness goes by the clock, so that a request that hangs shows too.
function showFreshness() {
  const { heard, every, loaded, failure, deaf, warnings = [] } = current;
  const age = performance.now() - heard;
  const stale = Boolean(failure) || age > every + lateAfter;
  const text = stale ? [(failure || "The console is slow to answer").replace(/\.?$/, "."), loaded && "What is shown is out of date."].filter(Boolean).join(" ") : warnings.join(" ");
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
  main.classList.toggle("stale", stale);
  pulse.className = `badge ${text ? "warn" : loaded ? "good" : "plain"}`;
  pulse.textContent = !loaded ? "no data" : stale ? `stale for ${span(Math.round(age / 1000))}` : deaf ? "unknown" : text ? "stale" : "live";
}

async function refreshHeader() {
  if (document.hidden) return;
  try {
    const session = await get("session");
    signButton.textContent = !session.has_token ? "Read-only" : session.signed_in ? "Sign out" : "Sign in";
    signButton.onclick = session.signed_in ? signOut : signIn;
    signButton.hidden = false;
    const count = (await get("fleet")).problems?.length ?? 0;
    problems.textContent = count;
    problems.hidden = !count;
  } catch {
    problems.hidden = true; // The page's own request reports the cause.
  }
}

function refreshAll() {
  refresh();
  refreshHeader();
}

addEventListener("hashchange", route);
addEventListener("refresh", refreshAll);
document.addEventListener("visibilitychange", refreshAll);
addEventListener("keydown", (event) => {
  const filter = document.querySelector("input[type=search]");
  if (event.key !== "/" || !filter || event.target.closest("input, dialog")) return;
  event.preventDefault();
  filter.select();
  filter.focus();
});
route();
refreshHeader();
setInterval(showFreshness, 1000);
setInterval(refreshHeader, 10_000);
