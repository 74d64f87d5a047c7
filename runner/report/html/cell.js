
// A cell's details.
const dialog = document.querySelector("dialog");
let opened;
const LABELS = { server: ["Request", "Answer"], command: ["Command", "Output"], process: ["Log file", "Output"] };
// Where one of the server's causes ends and the next begins.
const NEXT_CAUSE =
  /(?:: \[|, )(?=[^\s,]+: (?:Invalid value|Required value|Forbidden|Unsupported value|Duplicate value|Not found|Too long|Too many))|, (?=unknown field "|ValidationError\()|(?<=\)), (?=[\w !=<>/]+ \()/;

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

const code = (text) => text && element("dd", text, "code");
const list = (items) => items?.length && element("dd", element("ul", items.map((item) => element("li", item))));

// Only a CEL error's excerpt has fixed width, for its caret.
function prose(text) {
  if (!text) return null;
  const pieces = text.split(/\n( \|.*\n \| \.*\^)\n?/);
  if (pieces.length > 1) return element("dd", pieces.map((piece, index) => (index % 2 ? element("pre", piece) : piece)));
  const [opening, ...causes] = text.split(NEXT_CAUSE);
  if (!causes.length) return element("dd", text);
  if (text.startsWith(`${opening}: [`)) causes.push(causes.pop().replace(/\]$/, ""));
  return element("dd", [opening, ...list(causes).children]);
}

function logLinks(urls) {
  const link = (href) => Object.assign(element("a", decodeURIComponent(href.split("/").at(-1))), { href });
  return urls.length && element("dd", urls.map(link), "links");
}

function linkTo(cell) {
  const [row, column] = placeOf(cell);
  return `#${[suiteOf(rows[row]), testOf(rows[row]), headings[column].dataset.id].map(encodeURIComponent).join("/")}`;
}

// A link names its cell, so it outlives new tests.
function namesIn(link) {
  try {
    return link.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return [];
  }
}

const rowOf = ([suite, test]) => rows.find((row) => testOf(row) === test && suiteOf(row) === suite);

function cellOf(link) {
  const names = namesIn(link);
  const row = names[2] && rowOf(names);
  return row && cellsOf(row)[columnOf(names[2])];
}

function show(cell) {
  const [row, column] = placeOf(cell);
  const found = details.rows[row][column] ?? {};
  const step = found.step ?? {};
  const [asked, answered] = LABELS[step.peer ?? "server"];
  const difference = (one) => `${one.path}\n- expected ${one.expected}\n+ actual   ${one.actual ?? "(missing)"}`;
  const parts = [
    ["Reason", prose(found.reason)],
    ["Cause", prose(found.cause)],
    [found.status === "passed" ? "Note" : "Message", !found.cause && prose(found.message)],
    ["Hint", found.hints?.map(prose)],
    ["Warnings", found.warnings?.map(prose)],
    ["Reused from the run of", prose(found.reusedFrom)],
    ["Rerun", code(found.rerun)],
    ["The whole message", found.cause && prose(found.message)],
    [step.line ? "Step" : "File", prose(step.line ? `${step.file}:${step.line}` : step.file)],
    ["Difference", code(step.differences?.map(difference).join("\n"))],
    [asked, code(pretty(step.request))],
    [answered, code(pretty(step.answer))],
    ["Forbidden", list(found.denials)],
    ["Writes", list(found.writes)],
    ["Log", code(found.log)],
    ["Earlier attempts", list(found.attempts?.map((attempt) => `${attempt.status}: ${attempt.message}`))],
    ["The cluster's logs", !found.reusedFrom && logLinks(details.logs[column])],
  ];
  const listed = parts.filter(([, value]) => value).flatMap(([label, value]) => [element("dt", label), value].flat());
  dialog.querySelector("dl").replaceChildren(...listed);
  byId("cell-place").textContent = `${suiteOf(rows[row])} on ${headings[column].title}`;
  byId("cell-title").textContent = testOf(rows[row]);
  byId("cell-description").textContent = descriptionOf(rows[row]);
  const since = cell.matches(".changed") ? ` · ${works(cell) ? "a fix" : "a regression"} since the baseline` : "";
  byId("cell-status").replaceChildren(element("span", cell.firstChild.data, `mark ${cell.classList[0]}`), ` ${statusOf(cell)}${since}`);
  Object.assign(byId("copy-rerun"), { hidden: !found.rerun, value: found.rerun ?? "" });
  byId("copy-link").value = location.href.split(/[?#]/)[0] + linkTo(cell);
  byId("copied").textContent = "";
  if (cell.parentElement.matches(".plain[hidden]")) unfold(cell.closest("section"));
  opened = cell;
  reveal(makeTabStop(cell));
  if (!dialog.open) dialog.showModal();
}

// The clipboard is not offered to a page that is served over plain HTTP.
async function copy({ currentTarget: { value } }) {
  try {
    await navigator.clipboard.writeText(value);
    byId("copied").textContent = "Copied";
  } catch {
    byId("copied").textContent = value;
    getSelection().selectAllChildren(byId("copied"));
    if (document.execCommand("copy")) byId("copied").textContent = "Copied";
  }
}
for (const id of ["copy-rerun", "copy-link"]) byId(id).addEventListener("click", copy);

// A drag that selects text may end on the backdrop, so the press must have begun there too.
function isOnBackdrop({ clientX, clientY, target }) {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  return target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom);
}
let beganOnBackdrop = false;
dialog.addEventListener("pointerdown", (event) => (beganOnBackdrop = isOnBackdrop(event)));
dialog.addEventListener("click", (event) => beganOnBackdrop && isOnBackdrop(event) && dialog.close());
