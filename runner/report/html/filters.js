
// Which rows are shown, and why.
const filters = byId("filters");
const fields = [...filters.querySelectorAll("[name]")];
const saidIn = (found) => (found ? [found.reason, found.cause, found.message, ...(found.hints ?? []), ...(found.warnings ?? [])] : []);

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
  const { working } = details.terms;
  const gained = now.filter((warning) => !old.includes(warning));
  const cause = saidIn(details.rows[row][to]).find(Boolean);
  if (before === undefined && after === undefined) return null;
  if (before === undefined || after === undefined) {
    const side = headings[before === undefined ? from : to].dataset.label;
    return { label: `no verdict on ${side}`, why: after === false ? [cause] : [] };
  }
  if (before && !after) return { label: `stops ${working}`, tone: "worse", why: details.rows[row][to]?.hints ?? [cause] };
  if (!before && after) return { label: `starts ${working}`, tone: "better", why: gained };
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
  const isTold = (text) => found.some((one) => one?.cause && one.message === text && unnamed.every((word) => has(one.cause, word)));
  const hits = said.filter((text) => !isTold(text) && unnamed.some((word) => has(text, word)));
  const why = [...(changed?.why ?? []), ...(only.warns.checked ? warnings : []), ...hits];
  const firsts = [".failed", ".error", ".flaky"].map((status) => cells.findIndex((cell) => cell.matches(status)));
  const trouble = found[firsts.find((index) => index >= 0)];
  if (!why.length && !changed) why.push((trouble?.cause ?? trouble?.message)?.split("\n")[0]);
  return { changed, why: [...new Set(why.filter(Boolean))] };
}

// A long text begins shortly before its first match.
function excerpt(text, words) {
  const places = words.map((word) => [text.toLowerCase().indexOf(word), word.length]).filter(([at]) => at >= 0);
  if (!places.length) return text;
  const [at, length] = places.sort((a, b) => a[0] - b[0])[0];
  const before = at > 60 ? `…${text.slice(at - 40, at)}` : text.slice(0, at);
  return [before, element("mark", text.slice(at, at + length)), text.slice(at + length)];
}

function filter() {
  const only = filters.elements;
  const [version, from, to] = [only.version, only.from, only.to].map((field) => columnOf(field.value));
  const pair = from >= 0 && to >= 0 ? [from, to] : null;
  const columns = version >= 0 ? [version] : (pair ?? headings.map((_, column) => column));
  const words = only.text.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isWhole = fields.every((field) => (field.type === "checkbox" ? !field.checked : !field.value));
  const isFolded = (row) => row.matches("section:not(.unfolded) .plain") && !words.length && !pair;
  let count = 0;
  const folded = new Map();
  rows.forEach((row, index) => {
    const { changed, why } = match(index, { words, columns, pair, only }) ?? {};
    row.hidden = !why || isFolded(row);
    count += Boolean(why);
    if (why && row.hidden) folded.set(row.closest("section"), (folded.get(row.closest("section")) ?? 0) + 1);
    row.querySelector(".why")?.remove();
    const lines = [...(changed ? [element("small", changed.label, changed.tone)] : []), ...(why ?? []).map((text) => element("small", excerpt(text, words)))];
    if (lines.length) row.firstElementChild.append(element("div", lines, "why"));
  });
  for (const section of sections) {
    const first = section.querySelector("tbody tr:not([hidden])");
    const button = section.querySelector(".unfold");
    button.hidden = !folded.has(section);
    button.textContent = `Show the ${button.dataset.noun}s with nothing to report (${folded.get(section)})`;
    section.hidden = !first && button.hidden;
    if (first && !section.querySelector("tr:not([hidden]) [tabindex='0']")) makeTabStop(cellsOf(first)[0]);
  }
  const calls = [...document.querySelectorAll("#calls li")];
  for (const call of calls) call.hidden = !words.every((word) => call.textContent.toLowerCase().includes(word));

  const kept = [...new Set([...(pair ?? []), ...columns])].map((column) => `:nth-child(${headings[column].cellIndex + 1})`);
  byId("focus").textContent = kept.length < headings.length ? `section tr > :not(.name, .range, ${kept}) { opacity: 0.25; }` : "";
  const shown = `${count} of ${rows.length} ${details.terms.row}s`;
  filters.querySelector("output").value = pair ? `${shown} · ${summaryOf(pair)}` : shown;
  byId("clear").hidden = isWhole;
}

function unfold(section) {
  section.classList.add("unfolded");
  filter();
}
for (const section of sections) {
  section.querySelector(".unfold").addEventListener("click", () => {
    unfold(section);
    reveal(makeTabStop(cellsOf(section.querySelector(".plain:not([hidden])"))[0]));
  });
}
