// Preferences by context, and the block that a message would get.

async function preferencesView({ page, ids, entity }) {
  const found = await pageOf("preferences", ids, page, 40);
  const contexts = Map.groupBy(found.results, (each) => each.metadata.context_tag);
  const summary = `${counted(found.count, "preference")} in force${entity?.type === "run" ? ", in any run" : ""}`;
  return [
    heading("Preferences", summary),
    h("div.columns.even",
      withArrowKeys(h("div.stack",
        [...contexts].map(([context, preferences]) => h("section.card",
          h("h2.band", spaced(context), context === "global" && h("small", "Applies to every kind of task")),
          h("ul.rows", preferences.map(preferenceRow)))),
        !found.count && h("div.card", empty("preferences", "No preferences yet",
          h("p", "Tell a connected client how you like to be answered, such as “always show results as a table”."))),
        pager(found)), ".row"),
      previewBox(ids, found.results)),
  ];
}

function preferenceRow(preference) {
  const { preference_type: type, key, value, source, observation_count: seen, confidence } = preference.metadata;
  return h("li", h("button.row", { id: `memory-${preference.id}`, onclick: action(() => openMemory(preference.id)) },
    h("span.text", { dir: "auto" }, preference.memory),
    h("span.aside",
      typeof confidence === "number" && h("span.score", { title: "Confidence" }, meter(confidence), `${Math.round(confidence * 100)}%`),
      source === "implicit" ? `Inferred, seen ${counted(Number(seen) || 1, "time")}` : "Stated"),
    h("span.facts", owners(preference), badge("plain", spaced(type)), key && h("code", value ? `${key}: ${value}` : String(key)))));
}

function previewBox(ids, preferences) {
  const result = h("div.preview", { "aria-live": "polite" });
  const preview = async ({ message, user_id, broad }) => {
    const scope_match = broad.checked ? "broad" : "exact";
    const reply = await call("preview", { ...ids, user_id: user_id.value.trim(), query: message.value, scope_match });
    fill(result,
      h("p", "Context ", badge("accent", spaced(reply.context_tag)), ` with ${counted(reply.preferences.length, "preference")}`),
      reply.prompt ? h("pre", reply.prompt) : h("p.note", "None applies, so the model is told nothing."),
      reply.warnings?.map((each) => h("p.note", each)));
  };
  return card("Try a message", "See the block that a model would be given for it. Nothing is stored or logged.",
    form(preview, [
      field("Message", h("input", { name: "message", placeholder: "Why did sales fall in March?", autocomplete: "off" })),
      userField(ids.user_id ?? preferences[0]?.user_id ?? overview.default_user),
      checkbox("Include those of any agent or app", { name: "broad", checked: true }),
    ], submit(".primary", "Show the block")),
    result);
}
