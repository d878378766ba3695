// Project settings, and export.

async function settingsView({ ids, entity }) {
  const settings = await call("get_project_settings");
  const { user_id, app_id } = overview.access;
  const whose = entity ? ["the memories of ", entity.type, " ", h("b", h("bdi", entity.name))] : "every memory that you can see here";
  const exporter = (format, label) => button("", { onclick: action(() => download(format, ids)) }, icon("download"), label);
  return [
    heading("Settings", "Shared by every client of this store"),
    h("div.columns",
      settingsCard(settings, !mayWrite() || Boolean(user_id || app_id)),
      card("Export", ["Download ", whose, ". A backup can be restored with ", h("code", "mcp-memory import"), "."],
        h("div.actions", exporter("jsonl", "Backup"), exporter("markdown", "Markdown")))),
  ];
}

function settingsCard(settings, disabled) {
  const named = (pairs) => pairs.flatMap(Object.entries).map(([name, description]) => ({ name, description }));
  const instructions = textarea({ rows: 3, placeholder: "Keep decisions and deadlines. Skip small talk." }, settings.custom_instructions);
  const graphSwitch = checkbox("Extract relations, and return them with searches", { checked: settings.enable_graph });
  const threshold = h("input.short", { type: "number", min: 0, max: 1, step: "any", required: true, value: settings.graph_threshold });
  const lists = {
    custom_categories: listEditor("Categories", "category", "Memories are sorted into these, in place of the built-in ones.", named(settings.custom_categories)),
    custom_contexts: listEditor("Contexts", "context", "Kinds of task that preferences can belong to, beside the built-in ones.", named(settings.custom_contexts)),
    retrieval_criteria: listEditor("Retrieval criteria", "criterion", "What search should favour, and by what weight.", settings.retrieval_criteria, { weight: 1 }),
  };
  const values = () => ({
    custom_instructions: instructions.value,
    ...Object.fromEntries(Object.entries(lists).map(([name, list]) => [name, list.values()])),
    enable_graph: graphSwitch.control.checked,
    graph_threshold: threshold.valueAsNumber,
  });
  const before = values();
  const save = async () => {
    const touched = Object.entries(values()).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]));
    await call("update_project_settings", Object.fromEntries(touched));
    await changed("Saved");
  };
  return card("Project", disabled && "Changing these takes a key that may write and is bound to no user or app.",
    form(save, h("fieldset.fields", { disabled },
      field("Instructions", instructions, "What to save and what to skip. Every connected model is told."),
      Object.values(lists).map((list) => list.node),
      h("fieldset", h("legend", "Graph"), graphSwitch),
      field("Link names from a likeness of", threshold, "From 0 to 1. At 1, only equal names are linked.")),
    !disabled && h("button.button.primary", { id: "save" }, "Save settings")));
}

/** Rows of a name and a description. `extras` holds the default of a weight, if the rows have one. */
function listEditor(title, noun, hint, items, extras = {}) {
  const row = (item) => {
    const remove = () => {
      node.remove();
      add.focus();
    };
    const node = h("div.entry",
      h("input", { value: item.name, required: true, placeholder: "Name", "aria-label": `Name of the ${noun}` }),
      h("input.wide", { value: item.description, required: "weight" in item, placeholder: "What it covers", "aria-label": `What the ${noun} covers` }),
      "weight" in item && h("input.short", { type: "number", step: "any", required: true, value: item.weight, "aria-label": "Weight" }),
      button(".quiet", { "aria-label": `Remove the ${noun}`, onclick: remove }, icon("close")));
    return node;
  };
  const rows = h("div.entries", items.map(row));
  const add = button(".quiet.more", { onclick: () => rows.appendChild(row(extras)).firstChild.focus() }, icon("add"), `Add a ${noun}`);
  const values = () => [...rows.children].map((each) => {
    const [name, description, weight] = each.querySelectorAll("input");
    return { name: name.value.trim(), description: description.value, weight: weight?.valueAsNumber };
  });
  return { node: h("fieldset", h("legend", title), h("small", hint), rows, add), values };
}
