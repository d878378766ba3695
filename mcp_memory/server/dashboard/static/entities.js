// Users, agents, apps and runs: looking one up, pausing a user, and forgetting.

const RETENTION = {
  default: "New memories are stored.",
  paused: "Paused: nothing new is stored.",
  none: "Opted out: nothing is held, and nothing new is stored.",
};

async function entitiesView(here) {
  const { page, entity } = here;
  const [found, chosen] = await Promise.all([pageOf("entities", {}, page, 25, watchedBy(here)), entity && chosenEntity(entity)]);
  const lookUp = ({ type, name }) => go(narrowedTo({ type: type.value, name: name.value.trim() }));
  return [
    heading("Entities", "The users, agents, apps and runs that memories belong to"),
    h("div.columns",
      h("div.stack",
        found.count ? h("ul.card.rows", found.results.map(entityRow))
          : h("div.card", empty("entities", "Nobody yet", h("p", "A user shows here with their first memory."))),
        pager(found)),
      h("div.stack.leading", chosen, card("Look one up", "By its exact id, even if it has no memories.", form(lookUp,
        h("div.pair.narrow",
          field("Kind", h("select", { name: "type" }, KINDS.map((kind) => option(kind, kind)))),
          field("Id", h("input", { id: "look-up", name: "name", required: true, autocomplete: "off" }))),
        submit("", "Look up"))))),
  ];
}

function entityRow(entity) {
  const { entity: chosen, params } = place();
  return h("li.entity", { "aria-current": entity.type === chosen?.type && entity.name === chosen.name && "true" },
    h(`span.avatar.${entity.type}`, { "aria-hidden": "true" }, [...entity.name][0].toUpperCase()),
    h("div", h("a", { id: `entity-${entity.type}-${entity.name}`, href: narrowedTo(entity, params.page) }, h("bdi", entity.name)), " ",
      entity.data_retention === "paused" && badge("warn", "Paused"),
      h("p.note", `${entity.type} · `, h("a", { href: address("memories", { ...idsOf(entity), state: "any", kind: "any" }) }, memoriesCounted(entity.memories)))),
    mayWrite() && button(".quiet.danger", { "aria-label": `Forget ${entity.type} ${entity.name}`, onclick: () => forget(entity) }, "Forget"));
}

const maySetRetention = (entity) => entity.type === "user" && mayWrite() && !overview.access.app_id;

async function chosenEntity(entity) {
  const ids = idsOf(entity);
  const [stats, user] = await Promise.all([call("stats", ids), entity.type === "user" && call("retention", ids)]);
  const isStoring = user.data_retention === "default";
  const toggle = action(async () => {
    await call("set_retention", { ...ids, data_retention: isStoring ? "paused" : "default" });
    await changed(isStoring ? "Paused" : "Remembering again");
  });
  const held = memoriesCounted(stats.memories + stats.expired + stats.retired);
  return card(h("bdi", { id: "chosen" }, entity.name), `This ${entity.type} has ${held}. ${user ? RETENTION[user.data_retention] : ""}`,
    h("div.actions",
      h("a.button", { href: address("memories", ids) }, "Memories"),
      maySetRetention(entity) && button("", { id: "retention", onclick: toggle }, isStoring ? "Pause" : "Remember again"),
      mayWrite() && button(".danger", { onclick: () => forget(entity) }, "Forget")));
}

async function forget(entity) {
  let reply;
  const erase = async ({ name, opt_out }) => {
    if (name.value.trim() !== entity.name.trim()) throw new Error("That is not the id. Type it as it is shown above.");
    const ids = idsOf(entity);
    reply = await (opt_out?.checked ? call("set_retention", { ...ids, data_retention: "none" }) : call("delete_entities", ids));
  };
  const content = [
    h("p", "This erases every memory, preference, job and export of ", h("b", h("bdi", entity.name)),
      " that you can see here, and clears them from the disk. It cannot be undone."),
    entity.type !== "user" && overview.implied_user &&
      h("p.note", "This server has ", h("code", "MCP_MEMORY_USER_ID"), " set, so only what belongs to user ", h("bdi", overview.implied_user), " is erased."),
    field("Type the id to confirm", h("input", { name: "name", required: true, autofocus: true, autocomplete: "off", autocapitalize: "off" })),
    maySetRetention(entity) && checkbox("Also store nothing about them from now on", { name: "opt_out" }),
  ];
  if (!(await confirmed(`Forget this ${entity.type}?`, content, "Forget", erase))) return;
  if (place().ids[`${entity.type}_id`] === entity.name) moveSilently(narrowedTo(), "replaceState");
  await changed(`Erased ${memoriesCounted(reply.deleted)}`);
}
