"use strict";
// The tables' parts, and moving among them. Text from results is only ever set as text.
const byId = (id) => document.getElementById(id);
const details = JSON.parse(byId("details").textContent);
const sections = [...document.querySelectorAll("section")];
const rows = [...document.querySelectorAll("section tbody tr")];
const headings = [...(sections[0] ?? document).querySelectorAll("th[data-id]")];

const cellsOf = (row) => [...row.querySelectorAll("td:not(.gap, .range)")];
const suiteOf = (row) => row.closest("section").firstElementChild.textContent;
const testOf = (row) => row.firstElementChild.firstElementChild.textContent;
const descriptionOf = (row) => row.querySelector(".description")?.textContent ?? "";
const placeOf = (cell) => [rows.indexOf(cell.parentElement), cellsOf(cell.parentElement).indexOf(cell)];
const meaningsOf = (cell) => new Map(details.meanings[sections.indexOf(cell.closest("section"))]);
const statusOf = (cell) => (cell.textContent === "·" ? "not run" : meaningsOf(cell).get(cell.classList[0]));
const cellAt = (event) => event.target.closest("section td:not(.gap, .range)");
const WORKS = { passed: true, flaky: true, "unexpected-pass": true, failed: false, "known-failure": false };
const works = (cell) => WORKS[cell.classList[0]];

function element(name, content, className = "") {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...[content].flat());
  return made;
}

// Falls back on the minor, so that a link outlives a new patch. -1 if there is none.
function columnOf(id) {
  const minor = (text) => text.replace(/(1\.\d+)\.\d+/g, "$1");
  const ids = headings.map((heading) => heading.dataset.id);
  return ids.includes(id) ? ids.indexOf(id) : ids.map(minor).lastIndexOf(minor(id));
}

// Each table is one tab stop, and the arrow keys move within it.
function makeTabStop(cell) {
  cell.closest("table").querySelector("[tabindex='0']")?.removeAttribute("tabindex");
  cell.tabIndex = 0;
  cell.ariaLabel = statusOf(cell) + (cell.querySelector(".warning") ? ", with a warning" : "");
  return cell;
}

// Rows out of sight have only an estimated height, so the place is checked again once they are laid out.
function reveal(target) {
  target.focus({ preventScroll: true });
  const bring = () => {
    const { top, bottom } = target.getBoundingClientRect();
    const covered = target.closest("table")?.tHead.offsetHeight ?? 0;
    if (document.activeElement === target && (top < covered || bottom > innerHeight)) target.scrollIntoView({ block: "center" });
  };
  bring();
  requestAnimationFrame(() => requestAnimationFrame(bring));
}

// The cell itself at a table's end, and nothing for another key.
function neighbour(cell, key) {
  const [, column] = placeOf(cell);
  const beside = cellsOf(cell.parentElement);
  const vertical = (step) => {
    let row = cell.parentElement[step];
    while (row?.hidden) row = row[step];
    return row && cellsOf(row)[column];
  };
  const moves = {
    ArrowLeft: () => beside[column - 1],
    ArrowRight: () => beside[column + 1],
    Home: () => beside[0],
    End: () => beside.at(-1),
    ArrowUp: () => vertical("previousElementSibling"),
    ArrowDown: () => vertical("nextElementSibling"),
  };
  return moves[key] && (moves[key]() ?? cell);
}

document.addEventListener("keydown", (event) => {
  const cell = !event.altKey && cellAt(event);
  const next = cell && neighbour(cell, event.key);
  if (next) reveal(makeTabStop(next));
  else if (cell && ["Enter", " "].includes(event.key)) cell.click();
  else return;
  event.preventDefault();
});
for (const section of sections) section.querySelector("table").role = "grid";
