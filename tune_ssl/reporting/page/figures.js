// The figures, in the reader's theme and for their screen or paper.
"use strict";

const PAPER_WIDTH = 900;
const darkTheme = matchMedia("(prefers-color-scheme: dark)");
const smallScreen = matchMedia("(pointer: coarse), (max-width: 56rem)");
const IN_THE_DARK = {
  white: "#15191e", "#f7f7f7": "#262c34", "#1f2933": "#e1e6ec", "#e4e7eb": "#2f3741",
  "#542788": "#b39ddb", "#b35806": "#f0a24f", "#332288": "#9d8fe8", "#882255": "#e07aa8", "#0072B2": "#3f9fd8",
};
const chosenTrials = new Map();

function darkened(value, key = "") {
  if (Array.isArray(value)) return value.map((each) => darkened(each, key));
  if (value && typeof value === "object") {
    return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, darkened(each, name)]));
  }
  return key.includes("color") ? (IN_THE_DARK[value] ?? value) : value;
}

function drawFigure(element) {
  const figure = structuredClone((element.figure ??= dataOf(element)));
  const { data, layout } = darkTheme.matches && !isPrinting ? darkened(figure) : figure;
  // A zoom lasts until `uirevision` changes. On a phone, a drag has to scroll the page.
  Object.assign(layout, { uirevision: layout.uirevision ?? "kept", dragmode: smallScreen.matches ? false : "zoom" });
  if (isPrinting) layout.width = PAPER_WIDTH;
  const toolbar = smallScreen.matches || isPrinting ? false : "hover";
  const options = { responsive: !isPrinting, displaylogo: false, displayModeBar: toolbar, modeBarButtons: [["toImage", "resetScale2d"]] };
  return Plotly.react(element.querySelector("div") ?? add(element, "div"), data, layout, options);
}

// A trace's `meta` names its stage, and which half of the stage's packed numbers it shows.
function setUpCurves(element) {
  const [trials, select, key] = [dataOf(element), element.querySelector("select"), keyOf(element)];
  for (const trial of trials) add(select, "option", trial.label).value = trial.id;

  function load() {
    const trial = trials[select.selectedIndex];
    for (const each of element.querySelectorAll("figure")) {
      each.figure ??= dataOf(each);
      each.figure.layout.uirevision = trial.id;
      let epochs = 0;
      for (const trace of each.figure.data) {
        const [stage, half] = trace.meta;
        const bytes = Uint8Array.from(atob(trial.stages[stage] ?? ""), (letter) => letter.charCodeAt(0));
        const losses = Array.from(new Float32Array(bytes.buffer));
        trace.y = losses.slice((half * losses.length) / 2, ((half + 1) * losses.length) / 2);
        if (stage === "finetune") epochs = trace.y.length;
        trace.x0 = stage === "self_training" ? epochs + 1 : 1;
      }
      each.hidden = !each.figure.data.some((trace) => trace.y.length);
    }
  }

  if (trials.some((trial) => trial.id === chosenTrials.get(key))) select.value = chosenTrials.get(key);
  select.onchange = () => {
    chosenTrials.set(key, select.value);
    load();
    element.querySelectorAll("figure").forEach(drawFigure);
  };
  load();
}

function showCurves(section, trial) {
  const select = section.querySelector(".curves select");
  if (![...(select?.options ?? [])].some((option) => option.value === trial)) return;
  select.value = trial;
  select.onchange();
  select.scrollIntoView();
}
