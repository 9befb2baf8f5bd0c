// A refresh must not move the row that someone is about to press.

let refreshing = false;

const inUse = (table) => table.matches(":hover, :focus-within");

// holdsStill reports whether a table must keep its rows in their order.
export const holdsStill = (node) => refreshing && node.nodeName === "TABLE" && Boolean(node.querySelector("[data-row]")) && inUse(node);

// steadily runs a refresh, and then scrolls so that the row under the pointer or the
// focus is where it was. Where the page cannot scroll that far, it is shifted.
export function steadily(show) {
  const main = document.querySelector("main");
  const row = main.querySelector("tr[data-row]:hover") ?? main.querySelector("tr[data-row]:focus-within");
  const top = () => row.getBoundingClientRect().top;
  const before = row && top();
  refreshing = true;
  try {
    show();
  } finally {
    refreshing = false;
  }
  main.style.top = "";
  if (!row?.isConnected || before < 0 || before > innerHeight) return;
  scrollBy(0, top() - before);
  main.style.top = `${Math.round(before - top())}px`;
}
