// Draws the page, and again when the theme, the screen or printing calls for it.
"use strict";

let isPrinting = false;
const all = (selector) => [...document.querySelectorAll(selector)];

async function drawFigures() {
  delete document.body.dataset.drawn;
  await Promise.all(all("figure").map(drawFigure));
  document.body.dataset.drawn = "yes";
}

function setUpPage() {
  all(".table").forEach(setUpTable);
  all(".curves").forEach(setUpCurves);
  return drawFigures();
}

function setPrinting(value) {
  isPrinting = value;
  for (const table of all(".table")) table.draw();
  drawFigures();
}

addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
darkTheme.onchange = smallScreen.onchange = drawFigures;
setUpPage();
