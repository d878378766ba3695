// The frame around the views: navigation, the key, and drawing whichever view the address names.

const VIEWS = {
  memories: memoriesView,
  preferences: preferencesView,
  insights: insightsView,
  entities: entitiesView,
  events: eventsView,
  settings: settingsView,
};
const titled = (word) => word[0].toUpperCase() + word.slice(1);

/** What the key allows and which entities there are. It is fetched again after every change, and for each new view. */
let overview;
let shown;
let latestRender = 0;

const mayWrite = () => !overview.access.read_only;

async function changed(message) {
  await render({ afresh: true });
  if (message) toast(message);
}

async function render({ afresh = false } = {}) {
  const [turn, here, main] = [++latestRender, place(), byId("main")];
  const typed = byId("search")?.value;
  const isNewView = shown && shown.view !== here.view;
  main.setAttribute("aria-busy", "true");
  let content;
  try {
    if (afresh || isNewView || !overview) overview = await call("overview");
    content = await VIEWS[here.view](here);
  } catch (error) {
    if (error instanceof KeyNeeded && turn === latestRender) return askForKey(error);
    content = h("div.card", { role: "alert" }, empty("warning", "This view could not be loaded", h("p", worded(error.message)),
      h("div.actions", button("", { onclick: () => changed() }, "Try again"), h("a.button", { href: "#memories" }, "All memories"))));
  }
  if (turn !== latestRender) return;

  const restoreFocus = rememberFocus(typed);
  if (overview) drawSidebar(here);
  fill(main, h("div.view", content));
  main.setAttribute("aria-busy", "false");
  document.title = `${titled(here.view)} · mcp-memory`;
  if (isNewView) main.focus({ preventScroll: true });
  else restoreFocus();
  if (isNewView || (shown?.page !== here.page && here.view !== "insights")) scrollTo(0, 0);
  shown = here;
}

/** A view is redrawn whole, which must not cost the keyboard its place, or the search box what was typed meanwhile. */
function rememberFocus(typedBefore) {
  const focused = document.activeElement;
  const rows = () => [...document.querySelectorAll(".row")];
  const at = rows().indexOf(focused);
  return () => {
    if (focused.isConnected) return;
    const heir = byId(focused.id) ?? rows()[Math.min(at, rows().length - 1)] ?? byId("main");
    heir.focus({ preventScroll: true });
    if (heir.id !== "search") return;
    if (focused.value !== typedBefore) heir.value = focused.value;
    heir.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  };
}

const brand = () => h("div.brand", icon("logo"), h("span", "mcp-memory"));

function drawSidebar({ view, ids, entity }) {
  const { access, failed_events: failed, version } = overview;
  const link = (name) => h("a", { id: `to-${name}`, href: address(name, ids), "aria-current": name === view && "page" },
    icon(name), h("span", titled(name)),
    name === "events" && failed > 0 && h("span.alarm", { title: counted(failed, "failed job") }, number(failed)));
  const lock = () => {
    sessionStorage.removeItem(KEY);
    askForKey();
  };
  fill(byId("sidebar"),
    brand(),
    entityPicker(entity),
    h("nav.views", { "aria-label": "Views" }, Object.keys(VIEWS).map(link)),
    h("div.access",
      access.read_only && badge("warn", "Read-only"),
      owners(access).map((owner) => h("span.badge.plain", { title: "This key sees nothing else" }, "Only ", owner)),
      sessionStorage.getItem(KEY) && button(".quiet", { onclick: lock }, icon("lock"), "Lock"),
      h("small", `Version ${version}`)),
    h("datalist", { id: "users" }, overview.entities.results.map((each) => each.type === "user" && option(each.name))));
  byId("sidebar").hidden = false;
}

function entityPicker(chosen) {
  const { results, next_page: hasMore } = overview.entities;
  const isChosen = (each) => each.type === chosen?.type && each.name === chosen.name;
  const entities = chosen && !results.some(isChosen) ? [chosen, ...results] : results;
  const onchange = ({ target: { value } }) => go(value === "more" ? address("entities", place().ids) : narrowedTo(entities[value]));
  return h("label.picker", h("span", "Showing"), h("select", { id: "entity", "aria-label": "Showing", onchange },
    option("all", overview.access.user_id || overview.access.app_id ? "All that this key sees" : "Everyone"),
    [...Map.groupBy(entities, (each) => each.type)].map(([type, group]) => h("optgroup", { label: `${titled(type)}s` },
      group.map((each) => option(entities.indexOf(each), each.name, isChosen(each))))),
    hasMore && option("more", "More…")));
}

function askForKey(refusal) {
  const wasWrong = sessionStorage.getItem(KEY) !== null;
  sessionStorage.removeItem(KEY);
  overview = undefined;
  latestRender += 1;
  document.querySelectorAll("dialog").forEach((each) => each.close());
  const unlock = ({ key }) => {
    sessionStorage.setItem(KEY, key.value.trim());
    return render();
  };
  const input = h("input", { id: "key", name: "key", type: "password", required: true, autocomplete: "off", pattern: "[ -~]+", title: "A key is plain ASCII text." });
  byId("sidebar").hidden = true;
  fill(byId("sidebar"));
  fill(byId("main"), h("div.card.padded.gate", brand(), h("h1", "This server needs a key"),
    h("p.note", "Use the value of ", h("code", "MCP_MEMORY_API_KEY"), ", or make a key with ", h("code", "mcp-memory keys create"), "."),
    form(unlock, [
      field("Key", input, "It is kept until you close this tab."),
      wasWrong && h("p.problem", { role: "alert" }, worded(refusal.message)),
    ], submit(".primary", "Unlock"))));
  byId("main").setAttribute("aria-busy", "false");
  input.focus();
}

addEventListener("hashchange", () => render());
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea:read-write")) event.target.form.requestSubmit();
  if (event.key === "/" && !event.target.closest("input, textarea, select, dialog") && byId("search")) {
    event.preventDefault();
    byId("search").select();
  }
});
byId("skip").addEventListener("click", () => byId("main").focus());
render();
