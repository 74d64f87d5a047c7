
// The URL is the page's state: its query holds the filters, and its fragment the open cell.
let applied;
function render() {
  if (applied !== location.search) {
    applied = location.search;
    fillFilters(new URLSearchParams(applied));
    filter();
  }
  const cell = cellOf(location.hash);
  if (!cell) return dialog.close();
  cell.scrollIntoView({ block: "nearest" });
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
});

dialog.addEventListener("close", () => {
  if (dialog.open || !cellOf(location.hash)) return;
  if (history.state === "opened") history.back();
  else history.replaceState(null, "", location.pathname + location.search);
});
addEventListener("popstate", render);
// A browser may put its own idea of the form back after the script has run.
addEventListener("pageshow", () => fillFilters(new URLSearchParams(location.search)));
filters.hidden = false;
render();
