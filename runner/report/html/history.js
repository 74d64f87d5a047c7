
// The URL is the page's state: its query holds the filters, and its fragment the open cell.
let applied;

// What a link names that these results lack.
function staleParts() {
  const about = (id) => {
    const found = headings[columnOf(id)]?.dataset;
    if (!found) return `${id} is not in these results, so the link's choice of it is ignored.`;
    return found.id === id ? [] : `${id} is not in these results; ${found.label} is shown in its place.`;
  };
  const [query, names] = [new URLSearchParams(location.search), namesIn(location.hash)];
  const ids = [...["version", "from", "to"].map((name) => query.get(name)), names[2]].filter(Boolean);
  const row = names[2] && !rowOf(names) ? [`The row “${names[1]}” of ${names[0]} is not in these results.`] : [];
  return [...row, ...new Set(ids.flatMap(about))].join(" ");
}

function render() {
  byId("stale").textContent = byId("cell-stale").textContent = staleParts();
  if (applied !== location.search) {
    applied = location.search;
    fillFilters(new URLSearchParams(applied));
    filter();
  }
  const cell = cellOf(location.hash);
  if (!cell) return dialog.close();
    show(cell);
}

function go(url, state = null) {
  history.pushState(state, "", url);
  render();
}

// A run of keystrokes is one entry in the history.
function refilter({ target }) {
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  const isTyping = target.type === "search";
  const url = location.pathname + (query.size ? `?${query}` : "");
  if (url === location.pathname + location.search) return;
  history[isTyping && history.state === "typing" ? "replaceState" : "pushState"](isTyping ? "typing" : null, "", url);
  applied = location.search;
  byId("stale").textContent = "";
  filter();
}
for (const type of ["input", "change"]) filters.addEventListener(type, refilter);
filters.addEventListener("submit", (event) => event.preventDefault());

document.addEventListener("click", (event) => {
  if (cellAt(event)) return go(linkTo(cellAt(event)), "opened");
  const link = event.target.closest("main a:is([href^='?'], [href^='#'])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (cellOf(link.hash)) return go(link.href, "opened");
  const target = link.hash ? byId(link.hash.slice(1)) : filters;
  go(target.hidden && link.getAttribute("href").startsWith("#") ? location.pathname + link.hash : link.href);
  target.scrollIntoView();
  const column = columnOf(filters.elements.version.value);
  const shown = [...target.querySelectorAll("section tbody tr:not([hidden])")];
  const cells = shown.flatMap((row) => (column < 0 ? cellsOf(row) : cellsOf(row)[column]));
  const first = cells.find((cell) => works(cell) === false || cell.matches(".error")) ?? cells[0];
  reveal(first ? makeTabStop(first) : Object.assign(target, { tabIndex: -1 }));
});

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  reveal(opened);
  if (!cellOf(location.hash)) return;
  if (history.state === "opened") history.back();
  else history.replaceState(null, "", location.pathname + location.search);
});
addEventListener("popstate", render);
// A browser may put its own idea of the form back after the script has run.
addEventListener("pageshow", () => fillFilters(new URLSearchParams(location.search)));
filters.hidden = false;
// The browser would scroll away from the focus when a cell is closed.
if (cellOf(location.hash)) history.scrollRestoration = "manual";
render();
