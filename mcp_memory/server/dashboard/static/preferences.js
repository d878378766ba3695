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
      await previewBox(ids, found.results)),
  ];
}

function preferenceRow(preference) {
  const { preference_type: type, key, value, source, observation_count: seen, confidence } = preference.metadata;
  return h("li", h("button.row", { id: `memory-${preference.id}`, onclick: action(() => openMemory(preference.id)) },
    h("span.text", { dir: "auto" }, preference.memory),
    h("span.aside",
      typeof confidence === "number" && h("span.score", { title: "Confidence" }, meter(confidence), `${Math.round(confidence * 100)}%`),
      source === "implicit" ? `Inferred, seen ${counted(Number(seen) || 1, "time")}` : "Stated"),
    h("span.facts", tellingOwners(preference), badge("plain", spaced(type)), key && h("code", value ? `${key}: ${value}` : String(key)))));
}

/** What was last tried. It is tried again whenever the view is redrawn, so the block follows the store too. */
let tried = {};

async function previewBox(ids, preferences) {
  const key = JSON.stringify(ids);
  const { user_id, agent_id, app_id } = ids.agent_id || ids.app_id ? ids : { user_id: ids.user_id ?? preferences[0]?.user_id ?? overview.default_user };
  const given = tried.key === key ? tried.given : { user_id, agent_id, app_id, scope_match: overview.scope_match };
  const reply = tried.key === key && await call("preview", given);
  const preview = async (fields) => {
    const asked = { ...ownerIn(fields), query: fields.message.value, scope_match: fields.broad.checked ? "broad" : "exact" };
    await call("preview", asked); // A refusal belongs in the form.
    tried = { key, given: asked };
    await render();
  };
  return card("Try a message", "See the block that a model would be given for it. Nothing is stored or logged.",
    form(preview, [
      field("Message", h("input", { id: "message", name: "message", value: given.query, placeholder: "Why did sales fall in March?", autocomplete: "off" })),
      ownerFields(given, ["user", "agent", "app"]),
      checkbox("Match broadly, as installed clients do", { name: "broad", checked: given.scope_match === "broad" }),
    ], h("button.button.primary", { id: "try" }, "Show the block")),
    reply && h("div.preview", { "aria-live": "polite" },
      h("p", "Context ", badge("accent", spaced(reply.context_tag)), ` with ${counted(reply.preferences.length, "preference")}`),
      reply.prompt ? h("pre", reply.prompt) : h("p.note", "None applies, so the model is told nothing."),
      reply.warnings?.map((each) => h("p.note", each))));
}
