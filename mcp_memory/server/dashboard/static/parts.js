// The pieces that several views are made of.

const heading = (title, summary, ...actions) =>
  h("div.heading", h("div", h("h1", title), h("p", summary)), h("div.actions", actions));

const card = (title, note, ...content) => h("section.card.padded", h("h2", title), note && h("p.note", note), content);
const empty = (symbol, title, ...advice) => h("div.empty", icon(symbol), h("h2", title), advice);
const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
const checkbox = (label, attributes) => h("label.check", h("input", { type: "checkbox", ...attributes }), label);
const option = (value, label, selected) => h("option", { value, selected }, label);
const button = (kind, attributes, ...label) => h(`button.button${kind}`, { type: "button", ...attributes }, label);
const submit = (kind, ...label) => h(`button.button${kind}`, label);
const badge = (tone, text) => h(`span.badge.${tone}`, text);
const meter = (share) => h("span.meter", { "--share": Math.min(1, Math.max(0, share)), "aria-hidden": "true" });

/** The server's messages put commands between backticks. */
const worded = (message) => message.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

function textarea(attributes, value = "") {
  return Object.assign(h("textarea", { dir: "auto", ...attributes }), { value });
}

const owners = (item) =>
  KINDS.filter((kind) => item[`${kind}_id`]).map((kind) =>
    h("span.owner", h("span.kind", kind), " ", h("bdi", item[`${kind}_id`])));

function searchBox(id, label, value, onsearch) {
  const input = h("input", { id, type: "search", value, placeholder: label, "aria-label": label, autocomplete: "off" });
  input.addEventListener("input", () => value && !input.value && onsearch(""));
  const onsubmit = (event) => {
    event.preventDefault();
    onsearch(input.value.trim());
  };
  return h("form.search", { role: "search", onsubmit }, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"));
}

/** Fetches a page, or the last one if deletes have left fewer. */
async function pageOf(name, given, page, size) {
  const reply = await call(name, { ...given, page, page_size: size });
  const pages = Math.max(1, Math.ceil(reply.count / size));
  return page > pages ? pageOf(name, given, pages, size) : { ...reply, page, pages };
}

function pager({ page, pages }) {
  const turn = (to) => to >= 1 && to <= pages && go(amended({ page: to }));
  const step = (id, to, label) =>
    button("", { id, "aria-disabled": String(to < 1 || to > pages), onclick: () => turn(to) }, label);
  const onchange = ({ target }) => turn(Math.min(pages, Math.max(1, parseInt(target.value) || page)));
  return pages > 1 && h("nav.pager", { "aria-label": "Pages" },
    step("previous", page - 1, "Previous"),
    h("label", "Page ", h("input", { id: "page", inputmode: "numeric", value: page, onchange }), ` of ${number(pages)}`),
    step("next", page + 1, "Next"));
}

/** Makes the items one stop for Tab, and moves among them with the arrow keys, Home and End. */
function withArrowKeys(container, selector) {
  const items = [...container.querySelectorAll(selector)];
  const stopAt = (item) => items.forEach((each) => each.setAttribute("tabindex", each === item ? 0 : -1));
  stopAt(items[0]);
  container.addEventListener("focusin", ({ target }) => items.includes(target) && stopAt(target));
  container.addEventListener("keydown", (event) => {
    const at = items.indexOf(event.target);
    const to = { ArrowUp: at - 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowRight: at + 1, Home: 0, End: items.length - 1 }[event.key];
    if (at < 0 || to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    items[to]?.focus();
  });
  return container;
}

/** A handler that runs once at a time, and reports what goes wrong. */
function action(work, report = (message) => toast(message, "bad")) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const source = event.currentTarget;
    source.setAttribute("aria-busy", (isBusy = true));
    try {
      await work(event);
    } catch (error) {
      if (error instanceof KeyNeeded) askForKey(error);
      else report(error.message);
    } finally {
      source.setAttribute("aria-busy", (isBusy = false));
    }
  };
}

/** A form that keeps what was typed when `work` fails, and shows why above its buttons. */
function form(work, content, ...buttons) {
  const problem = h("p.problem", { role: "alert" });
  const attempt = async (event) => {
    fill(problem);
    await work(event.target.elements, event.submitter);
  };
  return h("form.form", { onsubmit: action(attempt, (message) => fill(problem, worded(message))) },
    h("div.fields", content), h("div.footer", problem, h("div.actions", buttons)));
}

function openDialog(kind, title, content, mayClose = async () => true) {
  const dismiss = async (event) => {
    event.preventDefault();
    if (await mayClose()) dialog.close();
  };
  const dialog = h(`dialog.${kind}`, {
    "aria-label": title,
    oncancel: dismiss,
    onkeydown: (event) => event.key === "Escape" && dismiss(event),
    onmousedown: (event) => event.target === dialog && dismiss(event),
    onclose: () => dialog.remove(),
  }, h("header", h("h2", title), button(".quiet", { "aria-label": "Close", onclick: dismiss }, icon("close"))), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Asks before `work` is done, and resolves to whether it was. */
function confirmed(title, content, verb, work = () => {}) {
  const proceed = async (fields) => {
    await work(fields);
    dialog.close("done");
  };
  const cancel = button("", { autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const dialog = openDialog("question", title, form(proceed, content, cancel, submit(".danger.solid", verb)));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "done")));
}

function toast(message, tone = "good") {
  const note = h(`p.${tone}`, icon(tone === "good" ? "done" : "warning"), h("span", worded(message)));
  fill(byId("toast"), note);
  setTimeout(() => note.remove(), tone === "good" ? 4000 : 12000);
}
