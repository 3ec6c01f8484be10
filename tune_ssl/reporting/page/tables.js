// Tables that sort and filter, from the JSON inside the page. Text enters the page through textContent alone.
"use strict";

const PAGE_ROWS = 25;
const percent = (value) => (100 * value).toFixed(1);
const FORMATS = {
  loss: (value) => value.toFixed(4),
  signed: (value) => (value > 0 ? "+" : "") + value.toFixed(4),
  percent: (value) => percent(value) + "%",
  points: (value) => (value > 0 ? "+" : "") + percent(value),
  share: ([value, low, high]) =>
    value === null ? "" : percent(value) + "%" + (low === null ? "" : ` (${percent(low)}–${percent(high)})`),
  times: (value) => value.toFixed(1) + "×",
  number: String,
};

const dataOf = (element) => JSON.parse(element.querySelector(":scope > script").textContent);
const keyOf = (element) => `${element.closest("section")?.id} ${element.dataset.name}`;
// What the reader has chosen in each table. It outlives the table when the dashboard brings a newer one.
const choices = new Map();

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

// Missing values go last in either direction, and text follows numbers.
function compare(a, b, direction) {
  if (Array.isArray(a)) return compare(a[0], b[0], direction);
  if (a === null || b === null) return (a === null) - (b === null);
  if (typeof a !== typeof b) return direction * (typeof a === "string" ? 1 : -1);
  return direction * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
}

// `name=value` has to be equal, as a number where it is one. Any other word may be anywhere in the row.
function matches(row, word) {
  const [, name, wanted] = word.match(/^(\w+)=(.+)$/) ?? [];
  if (!name) return row.text.includes(word);
  const value = row.values[name];
  if (value === undefined) return false;
  return typeof value === "number" ? value === Number(wanted) : String(value ?? "none").toLowerCase() === wanted;
}

function setUpTable(element) {
  const { columns, rows: lists, fixed } = dataOf(element);
  const shown = Object.entries(columns).filter(([, [title]]) => title);
  const rows = lists.map((list) => {
    const values = { ...fixed, ...Object.fromEntries(Object.keys(columns).map((name, place) => [name, list[place]])) };
    const texts = shown.map(([name, [, format]]) => (values[name] === null ? "" : (FORMATS[format] ?? String)(values[name])));
    return { values, texts, text: texts.join(" ").toLowerCase() };
  });
  const [filter, more, body] = ["input", ".more", "tbody"].map((part) => element.querySelector(part));
  const chosen = choices.get(keyOf(element)) ?? { filter: "", limit: PAGE_ROWS, sort: null, open: new Set() };
  choices.set(keyOf(element), chosen);

  function choose(changes) {
    Object.assign(chosen, changes);
    draw();
  }

  function fillCell(cell, text, format, values) {
    if (format === "trial") {
      add(cell, "button", text).onclick = () => showCurves(cell.closest("section"), text);
    } else if (format === "configuration") {
      const button = add(cell, "button", text);
      button.ariaExpanded = chosen.open.has(values.configuration_id);
      button.onclick = () => {
        if (!chosen.open.delete(values.configuration_id)) chosen.open.add(values.configuration_id);
        draw();
      };
    } else if (format === "link") {
      add(cell, "a", text).href = values.href;
    } else if (format === "verdict") {
      add(cell, "span", text).dataset.verdict = text;
    } else {
      cell.textContent = text;
    }
    cell.className = format in FORMATS ? "number" : text.length > 50 ? "long" : "";
  }

  function addDetails(values) {
    const cell = add(add(body, "tr"), "td");
    Object.assign(cell, { colSpan: shown.length, className: "details" });
    add(cell, "pre", values.settings);
    add(cell, "button", "Show its trials").onclick = () => {
      const trials = element.closest("section").querySelector("[data-name=trials] input");
      trials.value = `configuration_id=${values.configuration_id}`;
      trials.dispatchEvent(new Event("input"));
      trials.scrollIntoView();
    };
  }

  function draw() {
    const words = chosen.filter.toLowerCase().split(/\s+/);
    const matching = rows.filter((row) => words.every((word) => matches(row, word)));
    const [name, direction] = chosen.sort ?? [];
    if (name in columns) matching.sort((a, b) => compare(a.values[name], b.values[name], direction));
    shown.forEach(([each], place) => {
      head.children[place].ariaSort = each !== name ? null : direction > 0 ? "ascending" : "descending";
    });
    const limit = isPrinting ? Infinity : chosen.limit;
    body.replaceChildren();
    for (const { values, texts } of matching.slice(0, limit)) {
      const line = add(body, "tr");
      texts.forEach((text, place) => fillCell(add(line, "td"), text, shown[place][1][1], values));
      if (values.mark) add(line.firstChild, "mark", values.mark);
      if (chosen.open.has(values.configuration_id) && values.settings) addDetails(values);
    }
    element.querySelector("output").textContent = `${Math.min(limit, matching.length)} of ${matching.length} rows`;
    more.hidden = matching.length <= limit;
    // On paper, a wide table shrinks to fit.
    const table = body.parentElement;
    table.style = isPrinting ? "width: min-content" : "";
    if (isPrinting) table.style = `zoom: ${Math.min(1, PAPER_WIDTH / table.offsetWidth)}`;
  }

  const head = add(element.querySelector("thead"), "tr");
  for (const [name, [title, format]] of shown) {
    const cell = add(head, "th");
    cell.className = format in FORMATS ? "number" : "";
    add(cell, "button", title).onclick = () => choose({ sort: [name, cell.ariaSort === "ascending" ? -1 : 1] });
  }
  element.querySelector(".controls").hidden = rows.length < 6 && !chosen.filter && element.dataset.name !== "trials";
  filter.value = chosen.filter;
  filter.oninput = () => choose({ filter: filter.value });
  more.onclick = () => choose({ limit: 4 * chosen.limit });
  element.draw = draw;
  draw();
}
