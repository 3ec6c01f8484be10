// Draws the page from the JSON inside it. Text enters the page through textContent alone.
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

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function drawFigure(element) {
  const { data, layout } = dataOf(element);
  const options = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  return Plotly.newPlot(add(element, "div"), data, layout, options);
}

function setUpCurves(element) {
  const trials = dataOf(element);
  const select = element.querySelector("select");
  for (const trial of trials) add(select, "option", trial.label).value = trial.id;
  select.addEventListener("change", () => {
    const trial = trials[select.selectedIndex];
    for (const figure of element.querySelectorAll("figure")) {
      const bytes = Uint8Array.from(atob(trial.stages[figure.dataset.name] ?? ""), (letter) => letter.charCodeAt(0));
      const losses = Array.from(new Float32Array(bytes.buffer));
      const y = [losses.slice(0, losses.length / 2), losses.slice(losses.length / 2)];
      Plotly.restyle(figure.querySelector("div"), { y, "line.color": trial.colour });
    }
  });
}

function showCurves(section, trial) {
  const select = section.querySelector(".curves select");
  if (![...(select?.options ?? [])].some((option) => option.value === trial)) return;
  select.value = trial;
  select.dispatchEvent(new Event("change"));
  select.scrollIntoView();
}

function fillCell(cell, text, format) {
  if (format === "trial") {
    add(cell, "button", text).addEventListener("click", () => showCurves(cell.closest("section"), text));
  } else if (format === "verdict") {
    add(cell, "span", text).dataset.verdict = text;
  } else {
    cell.textContent = text;
    cell.className = format in FORMATS ? "number" : text.length > 50 ? "long" : "";
  }
}

// Missing values go last in either direction, and text follows numbers.
function compare(a, b, direction) {
  if (Array.isArray(a)) return compare(a[0], b[0], direction);
  if (a === null || b === null) return (a === null) - (b === null);
  if (typeof a !== typeof b) return direction * (typeof a === "string" ? 1 : -1);
  return direction * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
}

function setUpTable(element) {
  const { columns, rows: values } = dataOf(element);
  const shown = (value, column) => (value === null ? "" : (FORMATS[columns[column][1]] ?? String)(value));
  const rows = values.map((row) => ({ values: row, texts: row.map(shown) }));
  const [filter, more, body] = ["input", ".more", "tbody"].map((part) => element.querySelector(part));
  let limit = PAGE_ROWS;

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = rows.filter((row) => words.every((word) => row.texts.join(" ").toLowerCase().includes(word)));
    body.replaceChildren();
    for (const row of matching.slice(0, limit)) {
      const line = add(body, "tr");
      row.texts.forEach((text, column) => fillCell(add(line, "td"), text, columns[column][1]));
    }
    element.querySelector("output").textContent = `${Math.min(limit, matching.length)} of ${matching.length} rows`;
    more.hidden = matching.length <= limit;
  }

  const head = add(element.querySelector("thead"), "tr");
  columns.forEach(([title, format], column) => {
    const cell = add(head, "th");
    cell.className = format in FORMATS ? "number" : "";
    add(cell, "button", title).addEventListener("click", () => {
      const direction = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of head.children) other.ariaSort = null;
      cell.ariaSort = direction > 0 ? "ascending" : "descending";
      rows.sort((a, b) => compare(a.values[column], b.values[column], direction));
      draw();
    });
  });
  filter.addEventListener("input", draw);
  more.addEventListener("click", () => {
    limit *= 4;
    draw();
  });
  draw();
}

document.querySelectorAll(".table").forEach(setUpTable);
document.querySelectorAll(".curves").forEach(setUpCurves);
Promise.all([...document.querySelectorAll("figure")].map(drawFigure)).then(() => (document.body.dataset.drawn = "yes"));
