// One memory: editing it, its feedback and its history. And adding a new one.

async function openMemory(id) {
  // A list cuts long texts, so what is edited is fetched whole.
  const memory = await call("get_memory", { memory_id: id, include_history: true });
  const readonly = !mayWrite();
  const save = async () => {
    await saveMemory(memory, changes());
    dialog.close();
    await changed("Saved");
  };
  const remove = async () => {
    const warning = [h("blockquote", { dir: "auto" }, shortened(memory.memory, 200)),
      h("p", "Its history goes with it, and so does any memory that it replaced. This cannot be undone.")];
    if (!(await confirmed("Delete this memory?", warning, "Delete", () => call("delete_memory", { memory_id: id })))) return;
    dialog.close();
    await changed("Deleted");
  };
  const editor = form(save, [
    field("Text", textarea({ name: "text", required: true, readonly, autofocus: true, rows: 4 }, memory.memory)),
    h("div.pair",
      field("Categories", h("input", { name: "categories", readonly, value: memory.categories?.join(", ") }), "Separated by commas"),
      field("Expires after", h("input", { name: "expiration_date", type: "date", readonly, value: memory.expiration_date }), "Empty for never")),
    feedbackFields(memory, readonly),
    h("details", h("summary", `Metadata (${Object.keys(memory.metadata ?? {}).length})`),
      textarea({ name: "metadata", "aria-label": "Metadata as JSON", class: "code", readonly, rows: 4, spellcheck: "false" },
        JSON.stringify(memory.metadata ?? {}, null, 2))),
    h("section", h("h3", "Details"), details(memory)),
    h("section", h("h3", "History"), h("ol.timeline", memory.history.map(revision).reverse())),
  ], !readonly && [button(".danger.apart", { onclick: remove }, "Delete"), submit(".primary", "Save")]);

  // Only what was touched is sent, so that another client's change to another field stands.
  const before = new FormData(editor);
  const changes = () => Object.fromEntries([...new FormData(editor)].filter(([name, value]) => value !== before.get(name)));
  const dialog = openDialog("drawer", "Memory", editor, () => !Object.keys(changes()).length || mayDiscard());
}

const mayDiscard = () => confirmed("Discard your changes?", h("p", "They have not been saved."), "Discard");

async function saveMemory(memory, { feedback, feedback_reason, ...edits }) {
  if ("categories" in edits) edits.categories = categoriesIn(edits.categories, memory.categories ?? []);
  if ("metadata" in edits) edits.metadata = metadataPatch(memory.metadata ?? {}, edits.metadata);
  if (Object.keys(edits).length) await call("update_memory", { memory_id: memory.id, ...edits });
  if (feedback === undefined && feedback_reason === undefined) return;
  await call("give_feedback", {
    memory_id: memory.id,
    feedback: feedback ?? memory.feedback ?? "",
    feedback_reason: feedback_reason ?? memory.feedback_reason,
  });
}

/** Splits at commas, but not at those inside a name that the memory already has. */
function categoriesIn(text, known) {
  const split = (list) => list.split(",").map((each) => each.trim()).filter(Boolean);
  const parts = split(text);
  for (const name of known.filter((each) => split(each).length > 1)) {
    const pieces = split(name);
    const at = parts.findIndex((_, start) => pieces.every((piece, offset) => parts[start + offset] === piece));
    if (at >= 0) parts.splice(at, pieces.length, name);
  }
  return parts;
}

/** The keys that differ, with null for those removed. The rest stay out, since JavaScript rounds large numbers. */
function metadataPatch(old, text) {
  let edited;
  try {
    edited = JSON.parse(text.trim() || "{}");
  } catch (cause) {
    throw new Error(`The metadata is not valid JSON: ${cause.message}`, { cause });
  }
  if (typeof edited !== "object" || !edited || Array.isArray(edited)) throw new Error('The metadata must be an object, such as {"project": "atlas"}.');
  const keys = Object.keys({ ...old, ...edited }).filter((key) => JSON.stringify(old[key]) !== JSON.stringify(edited[key]));
  return Object.fromEntries(keys.map((key) => [key, edited[key] ?? null]));
}

function feedbackFields(memory, disabled) {
  const choices = [["", "None"], ...Object.entries(FEEDBACK).map(([value, { label }]) => [value, label])];
  return h("fieldset.feedback", { disabled }, h("legend", "Feedback"),
    h("div.segments", choices.map(([value, label]) =>
      h("label", h("input", { type: "radio", name: "feedback", value, checked: value === (memory.feedback ?? "") }), label))),
    h("input.reason", { name: "feedback_reason", value: memory.feedback_reason, placeholder: "Why? (optional)", "aria-label": "Reason" }),
    h("small", "Lifts it in searches, sinks it, or keeps it out of searches and prompts."));
}

function details(memory) {
  const rows = [
    ["Belongs to", h("span.facts", owners(memory))],
    ["Said by", memory.speaker ?? memory.role],
    ["Standing", present(standing(memory)).length > 0 && h("span.facts", standing(memory))],
    ["Retired by", memory.superseded_by && h("code", memory.superseded_by)],
    ["Relations", memory.relations?.map((each) => h("div", sentence(each)))],
    ["Id", h("code", memory.id)],
  ];
  return h("dl", rows.map(([name, value]) => value && [h("dt", name), h("dd", value)]));
}

function revision(change, at, all) {
  const isReworded = change.event === "UPDATE" && change.old_memory !== change.new_memory;
  const label = { ADD: "Added", DELETE: "Retired", UPDATE: isReworded ? "Reworded" : "Details changed" }[change.event];
  const metadata = JSON.stringify(change.metadata ?? {});
  return h("li", h("p", h("b", label), " ", time(change.created_at, "short")),
    (isReworded || change.event === "ADD") && h("blockquote", { dir: "auto" }, change.new_memory),
    !isReworded && at > 0 && metadata !== JSON.stringify(all[at - 1].metadata ?? {}) && h("code", metadata));
}

function openNewMemory(ids) {
  const add = async ({ text, user_id }) => {
    const reply = await call("add_memory", { ...ids, text: text.value, user_id: user_id.value.trim(), infer: false });
    dialog.close();
    await changed(reply.results[0].event === "NOOP" ? "That was already remembered" : "Added");
  };
  const editor = form(add, [
    field("Text", textarea({ name: "text", required: true, autofocus: true, rows: 3 }), "One fact that stands alone. It is stored word for word."),
    userField(ids.user_id ?? overview.default_user),
  ], submit(".primary", "Add"));
  const dialog = openDialog("question", "Add a memory", editor, () => !editor.elements.text.value.trim() || mayDiscard());
}

function userField(value) {
  return field("User", h("input", { name: "user_id", value, required: true, list: "users", autocomplete: "off", readonly: Boolean(overview.access.user_id) }));
}
