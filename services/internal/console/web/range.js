// The controls that choose a range of time.
import { h } from "./dom.js";
import { iso } from "./format.js";

const presets = [["15m", "15 min"], ["1h", "1 hour"], ["1d", "1 day"], ["7d", "1 week"], ["28d", "4 weeks"]];
const shortest = 10;

// rangeControls calls choose with two times, as text that the commands would read.
export function rangeControls(choose) {
  let shown; // {from, to, now, peak} in Unix seconds
  const between = (from, to) => {
    const late = Math.max(0, to - shown.now);
    Object.assign(shown, { from: Math.floor(from - late), to: Math.ceil(to - late) }); // A key may repeat before the answer comes.
    choose(iso(1000 * shown.from), iso(1000 * shown.to));
  };
  const length = () => shown.to - shown.from;
  const around = (middle, seconds) => between(middle - seconds / 2, middle + seconds / 2);
  const middle = () => (shown.from + shown.to) / 2;
  const moves = [
    ["Earlier", ["ArrowLeft"], () => around(middle() - length() / 2, length())],
    ["Later", ["ArrowRight"], () => around(middle() + length() / 2, length())],
    ["Zoom in", ["+", "="], () => around(middle(), Math.max(shortest, length() / 2))],
    ["Zoom out", ["-"], () => around(middle(), 2 * length())],
    ["To the peak", ["p"], () => shown.peak && around(shown.peak, Math.max(shortest, Math.min(length() / 4, 600)))],
  ];

  const [from, to] = ["from", "to"].map((name) => h("input", { name, autocomplete: "off", spellcheck: "false", size: 20 }));
  function onsubmit(event) {
    event.preventDefault();
    choose(from.value, to.value);
  }
  const shortcuts = presets.map(([ago, text]) => h("button", { type: "button", onclick: () => choose(ago, "") }, text));
  return {
    form: h("form.range", { onsubmit }, h("label", null, "From", from), h("label", null, "To", to), h("button", null, "Show"), h("div.buttons", null, shortcuts)),
    buttons: h("div.buttons", null, moves.map(([text, [key], move]) => h("button", { "aria-keyshortcuts": key, onclick: () => shown && move() }, text))),
    between,
    onkeydown(event) {
      const move = moves.find(([, keys]) => keys.includes(event.key))?.[2];
      if (!move || !shown || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
      event.preventDefault();
      move();
    },
    // show takes the server's answer, and what was asked for.
    show(data, asked) {
      const seconds = (time) => Date.parse(time) / 1000;
      shown = { from: seconds(data.from), to: seconds(data.to), now: Math.floor(seconds(data.now)), peak: data.peak?.time };
      if (![from, to].includes(document.activeElement)) [from.value, to.value] = [iso(data.from), iso(data.to)];
      shortcuts.forEach((button, i) => (button.ariaPressed = String(!asked.to && asked.from === presets[i][0])));
    },
  };
}
