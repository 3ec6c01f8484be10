// Keeps a page of the dashboard up to date, and the reader where they were.
"use strict";

const POLL_MILLISECONDS = 1000;
const PLACES = "h1, h2, figure, .table";
const placeOf = (element) => (element.dataset.name ? `${element.tagName} ${keyOf(element)}` : element.textContent);

async function fetched(path) {
  const response = await fetch(path, { cache: "no-store" });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

// Runs a change, and scrolls so that what was at the top of the window stays there.
async function inPlace(change) {
  const top = scrollY > 0 && all(PLACES).find((each) => each.getBoundingClientRect().bottom > 0);
  const [place, offset] = top ? [placeOf(top), top.getBoundingClientRect().top] : [];
  const drawn = change();
  const same = all(PLACES).find((each) => placeOf(each) === place);
  if (same) scrollBy(0, same.getBoundingClientRect().top - offset);
  await drawn;
}

function replaceMain(next) {
  const plots = new Map(all("figure").map((figure) => [keyOf(figure), figure.querySelector("div")]));
  const sideways = new Map(all(".table").map((table) => [keyOf(table), table.querySelector(".scroll").scrollLeft]));
  const typing = document.activeElement.matches(".table input") && document.activeElement;
  const [typedIn, caret] = typing ? [keyOf(typing.closest(".table")), [typing.selectionStart, typing.selectionEnd]] : [];
  document.querySelector("main").replaceWith(next);
  // Each plot moves to its new figure, with its zoom.
  for (const figure of all("figure")) figure.append(plots.get(keyOf(figure)) ?? "");
  for (const plot of plots.values()) if (plot && !plot.isConnected) Plotly.purge(plot);
  const drawn = setUpPage();
  for (const table of all(".table")) {
    table.querySelector(".scroll").scrollLeft = sideways.get(keyOf(table)) ?? 0;
    if (keyOf(table) !== typedIn) continue;
    table.querySelector("input").focus({ preventScroll: true });
    table.querySelector("input").setSelectionRange(...caret);
  }
  return drawn;
}

const isChoosing = () => CSS.supports("selector(:open)") && document.querySelector("select:open");
let shownText;

async function update() {
  const version = document.querySelector("main").dataset.version;
  const news = version && (await (await fetched(`${location.pathname}/news`)).json());
  // A new page would close an open menu.
  if (news && (news.version === version || isChoosing())) {
    return inPlace(() => {
      const [state, figure] = ["main .state", "[data-name=running]"].map((each) => document.querySelector(each));
      [state.textContent, state.dataset.state] = [news.text, news.state];
      if (figure && news.figures.running) return drawFigure(Object.assign(figure, { figure: news.figures.running }));
    });
  }
  const text = await (await fetched(location.pathname)).text();
  if (text === shownText) return;
  shownText = text;
  await inPlace(() => replaceMain(new DOMParser().parseFromString(text, "text/html").querySelector("main")));
}

async function poll() {
  const began = performance.now();
  const warning = document.querySelector("#offline");
  if (!document.hidden && !isPrinting) await update().then(() => (warning.hidden = true), () => (warning.hidden = false));
  // A large study's page takes seconds to make, which its search shouldn't have to share its cores with all the time.
  setTimeout(poll, Math.max(POLL_MILLISECONDS, performance.now() - began));
}

setTimeout(poll, POLL_MILLISECONDS);
