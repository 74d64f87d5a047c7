"use strict";
const details = JSON.parse(document.getElementById("details").textContent);
const meaning = new Map(details.meaning);
const dialog = document.querySelector("dialog");
const filters = document.getElementById("filters");
const sections = [...document.querySelectorAll("section")];
const rows = [...document.querySelectorAll("section tbody tr")];
const headings = [...document.querySelectorAll(".overview th[data-id]")];

const cellsOf = (row) => [...row.querySelectorAll("td:not(.gap, .range)")];
const suiteOf = (row) => row.closest("section").firstElementChild.textContent;
const testOf = (row) => row.firstElementChild.firstElementChild.textContent;
const placeOf = (cell) => [rows.indexOf(cell.parentElement), cellsOf(cell.parentElement).indexOf(cell)];
const statusOf = (cell) => (cell.textContent === "·" ? "not run" : meaning.get(cell.classList[0]));

// Filters.
let haystack;
function filter() {
  haystack ??= rows.map((row, index) => {
    const reasons = details.rows[index].flatMap((cell) => (cell ? [cell.reason, cell.message] : []));
    return [`${suiteOf(row)}/${testOf(row)}`, ...new Set(reasons)].join("\n").toLowerCase();
  });
  const { text, differs, fails } = filters.elements;
  const words = text.value.toLowerCase().split(/\s+/);
  rows.forEach((row, index) => {
    row.hidden =
      (differs.checked && !("differs" in row.dataset)) ||
      (fails.checked && !("fails" in row.dataset)) ||
      !words.every((word) => haystack[index].includes(word));
  });
  for (const section of sections) {
    const first = section.querySelector("tbody tr:not([hidden])");
    section.hidden = !first;
    if (first && !section.querySelector("tr:not([hidden]) [tabindex='0']")) makeTabStop(cellsOf(first)[0]);
  }
  filters.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} tests`;
}

// Each table is one tab stop, and the arrow keys move within it.
function makeTabStop(cell) {
  cell.closest("table").querySelector("[tabindex='0']")?.removeAttribute("tabindex");
  cell.tabIndex = 0;
  cell.ariaLabel = statusOf(cell);
  return cell;
}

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
  return moves[key]?.();
}

// A cell's details. Text from results is only ever set as text.
function pretty(exchange) {
  const indent = (line) => {
    try {
      return line.startsWith("{") ? JSON.stringify(JSON.parse(line), null, 2) : line;
    } catch {
      return line;
    }
  };
  return exchange?.split("\n").map(indent).join("\n");
}

function show(cell) {
  const [row, column] = placeOf(cell);
  const found = details.rows[row][column] ?? {};
  const step = found.step ?? {};
  const difference = (one) => `${one.path}\n- expected ${one.expected}\n+ actual   ${one.actual ?? "(missing)"}`;
  const parts = [
    ["Reason", found.reason],
    ["Message", found.message],
    ["Warnings", found.warnings?.join("\n")],
    ["Step", step.line ? `${step.file}:${step.line}` : step.file],
    ["Difference", step.differences?.map(difference).join("\n"), "code"],
    ["Request", pretty(step.request), "code"],
    ["Answer", pretty(step.answer), "code"],
    ["Denied by RBAC", found.denials?.join("\n")],
    ["Log", found.log, "code"],
    ["Earlier attempts", found.attempts?.map((attempt) => `${attempt.status}: ${attempt.message}`).join("\n"), "code"],
    ["Logs", found.rerun && details.logs[column]],
    ["Rerun", found.rerun, "code"],
  ];
  const element = (name, textContent, className = "") => Object.assign(document.createElement(name), { textContent, className });
  const listed = parts.filter(([, text]) => text).flatMap(([label, text, kind]) => [element("dt", label), element("dd", text, kind)]);
  dialog.querySelector("dl").replaceChildren(...listed);
  const [suite, test] = [suiteOf(rows[row]), testOf(rows[row])];
  document.getElementById("cell-place").textContent = `${suite} on ${headings[column].title}`;
  document.getElementById("cell-title").textContent = test;
  document.getElementById("cell-status").replaceChildren(element("span", cell.textContent, `mark ${cell.classList[0]}`), ` ${statusOf(cell)}`);
  const link = `#${[suite, test, headings[column].dataset.id].map(encodeURIComponent).join("/")}`;
  document.getElementById("cell-link").href = link;
  history.replaceState(null, "", link);
  makeTabStop(cell).focus();
  if (!dialog.open) dialog.showModal();
}

// A link names its cell, so it outlives new tests; and falls back on the minor, so it outlives a new patch.
function follow() {
  let suite, test, id;
  try {
    [suite, test, id] = location.hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return;
  }
  const row = id && rows.find((row) => testOf(row) === test && suiteOf(row) === suite);
  if (!row) return;
  const minor = (text) => text.replace(/(1\.\d+)\.\d+/g, "$1");
  const ids = headings.map((heading) => heading.dataset.id);
  const cell = cellsOf(row)[ids.includes(id) ? ids.indexOf(id) : ids.map(minor).lastIndexOf(minor(id))];
  if (!cell) return;
  if (row.hidden) {
    filters.reset();
    filter();
  }
  cell.scrollIntoView({ block: "center" });
  show(cell);
}

const cellAt = (event) => event.target.closest("section td:not(.gap, .range)");
document.addEventListener("click", (event) => {
  if (event.target === dialog && (event.offsetX < 0 || event.offsetY < 0 || event.offsetX > dialog.offsetWidth || event.offsetY > dialog.offsetHeight)) dialog.close();
  else if (cellAt(event)) show(cellAt(event));
});
document.addEventListener("keydown", (event) => {
  const cell = cellAt(event);
  const next = cell && neighbour(cell, event.key);
  if (next) makeTabStop(next).focus();
  else if (cell && ["Enter", " "].includes(event.key)) show(cell);
  else return;
  event.preventDefault();
});
dialog.addEventListener("close", () => dialog.open || history.replaceState(null, "", location.pathname + location.search));
filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", follow);
for (const section of sections) section.querySelector("table").role = "grid";
filters.hidden = false;
filter();
follow();
