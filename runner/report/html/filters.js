
// Which rows are shown, and why.
const filters = byId("filters");
const fields = [...filters.querySelectorAll("[name]")];
const saidIn = (found) => (found ? [found.reason, found.message, ...(found.hints ?? []), ...(found.warnings ?? [])] : []);

function fillFilters(query) {
  for (const field of fields) {
    const value = query.get(field.name) ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value) && !field.parentElement.hidden;
    else field.value = field.type === "search" ? value : (headings[columnOf(value)]?.dataset.id ?? "");
  }
}

function change(row, from, to) {
  const cells = cellsOf(rows[row]);
  const [before, after] = [works(cells[from]), works(cells[to])];
  const [old, now] = [from, to].map((column) => details.rows[row][column]?.warnings ?? []);
  const { work } = details.terms;
  const gained = now.filter((warning) => !old.includes(warning));
  const cause = saidIn(details.rows[row][to]).find(Boolean);
  if (before === undefined && after === undefined) return null;
  if (before === undefined || after === undefined) {
    const side = headings[before === undefined ? from : to].dataset.label;
    return { label: `no verdict on ${side}`, why: after === false ? [cause] : [] };
  }
  if (before && !after) return { label: `stops ${work}ing`, tone: "worse", why: details.rows[row][to]?.hints ?? [cause] };
  if (!before && after) return { label: `starts ${work}ing`, tone: "better", why: gained };
  if (gained.length) return { label: "gains a warning", tone: "worse", why: gained };
  return old.length > now.length ? { label: "loses a warning", tone: "better", why: [] } : null;
}

// Of all rows, whatever the other filters hide.
function summaryOf(pair) {
  const counts = new Map();
  for (const changed of rows.map((_, row) => change(row, ...pair)).filter(Boolean)) {
    counts.set(changed.label, (counts.get(changed.label) ?? 0) + 1);
  }
  const hasVerdicts = rows.some((row) => works(cellsOf(row)[pair[0]]) !== undefined);
  return [...counts].map(([label, count]) => `${label}: ${count}`).join(", ") || (hasVerdicts ? "nothing changes" : "no verdict on either");
}

// What to show under a row's name, or null if the filters leave the row out.
function match(row, { words, columns, pair, only }) {
  const all = cellsOf(rows[row]);
  const cells = columns.map((column) => all[column]);
  const found = columns.map((column) => details.rows[row][column]);
  const warnings = found.flatMap((one) => one?.warnings ?? []);
  const said = found.flatMap(saidIn).filter(Boolean);
  const name = `${suiteOf(rows[row])}/${testOf(rows[row])}\n${descriptionOf(rows[row])}`.toLowerCase();
  const unnamed = words.filter((word) => !name.includes(word));
  const has = (text, word) => text.toLowerCase().includes(word);
  const changed = pair && change(row, ...pair);
  const fails = (cell) => works(cell) === false || cell.matches(".unexpected-pass, .error");
  const isShown =
    unnamed.every((word) => said.some((text) => has(text, word))) &&
    (!pair || changed) &&
    (!only.differs.checked || rows[row].querySelector(".turn")) &&
    (!only.fails.checked || cells.some(fails)) &&
    (!only.warns.checked || warnings.length) &&
    (!only.changed.checked || cells.some((cell) => cell.matches(".changed")));
  if (!isShown) return null;
  const hits = said.filter((text) => unnamed.some((word) => has(text, word)));
  const why = [...(changed?.why ?? []), ...(only.warns.checked ? warnings : []), ...hits];
  return { changed, why: [...new Set(why.filter(Boolean))] };
}

function filter() {
  const only = filters.elements;
  const [version, from, to] = [only.version, only.from, only.to].map((field) => columnOf(field.value));
  const pair = from >= 0 && to >= 0 ? [from, to] : null;
  const columns = version >= 0 ? [version] : (pair ?? headings.map((_, column) => column));
  const words = only.text.value.toLowerCase().split(/\s+/).filter(Boolean);
  rows.forEach((row, index) => {
    const { changed, why } = match(index, { words, columns, pair, only }) ?? {};
    row.hidden = !why;
    row.querySelector(".why")?.remove();
    const lines = [...(changed ? [element("small", changed.label, changed.tone)] : []), ...(why ?? []).map((text) => element("small", text))];
    if (lines.length) row.firstElementChild.append(element("div", lines, "why"));
  });
  for (const section of sections) {
    const first = section.querySelector("tbody tr:not([hidden])");
    section.hidden = !first;
    if (first && !section.querySelector("tr:not([hidden]) [tabindex='0']")) makeTabStop(cellsOf(first)[0]);
  }
  const calls = [...document.querySelectorAll("#calls li")];
  for (const call of calls) call.hidden = !words.every((word) => call.textContent.toLowerCase().includes(word));

  const kept = [...new Set([...(pair ?? []), ...columns])].map((column) => `:nth-child(${headings[column].cellIndex + 1})`);
  byId("focus").textContent = kept.length < headings.length ? `section tr > :not(.name, .range, ${kept}) { opacity: 0.25; }` : "";
  const shown = `${rows.filter((row) => !row.hidden).length} of ${rows.length} ${details.terms.row}s`;
  filters.querySelector("output").value = pair ? `${shown} · ${summaryOf(pair)}` : shown;
  byId("clear").hidden = fields.every((field) => (field.type === "checkbox" ? !field.checked : !field.value));
}
