// The list of memories, with search and filters.

const FEEDBACK = {
  POSITIVE: { tone: "good", label: "Helpful" },
  NEGATIVE: { tone: "warn", label: "Unhelpful" },
  VERY_NEGATIVE: { tone: "bad", label: "Never recall" },
};

async function memoriesView({ params, page, ids }) {
  const { q = "", category, from, to, expired } = params;
  const phrase = q.match(/^["“](.*\S.*)["”]$/)?.[1];
  const filters = { categories: category, keywords: phrase, created_at: from && to && { gte: from, lte: to } };
  const asked = { ...ids, query: phrase ? "" : q, filters, include_expired: Boolean(expired) };
  const [found, stats] = await Promise.all([pageOf("browse", asked, page, 25), call("stats", ids)]);
  const add = mayWrite() && button(".primary", { id: "add", onclick: () => openNewMemory(ids) }, icon("add"), "Add memory");
  if (!stats.memories && !stats.expired && !stats.retired) return [heading("Memories", "None yet", add), noMemories()];

  const summary = asked.query && found.count
    ? [`The ${counted(found.count, "closest match", "closest matches")}. `, h("a", { href: amended({ q: `"${q}"` }) }, "Match these exact words")]
    : `${memoriesCounted(found.count)}${found.count > 1 ? ", newest first" : ""}`;
  return [
    heading("Memories", summary, add),
    h("div.toolbar",
      searchBox("search", "Search memories", q, (text) => go(amended({ q: text }))),
      categoryPicker(stats.by_category, category),
      checkbox("Expired and retired", {
        id: "expired", checked: Boolean(expired), onchange: ({ target }) => go(amended({ expired: target.checked && "1" })),
      }),
      from && to && h("a.button", { href: amended({ from: null, to: null }), title: "Remove this filter" }, period(from, to), icon("close"))),
    found.count ? withArrowKeys(h("ul.card.rows", found.results.map(memoryRow)), ".row") : noMatches(ids),
    pager(found),
  ];
}

function categoryPicker(counts, chosen) {
  const entries = Object.entries(chosen ? { [chosen]: 0, ...counts } : counts).sort(([a], [b]) => a.localeCompare(b));
  const onchange = ({ target }) => go(amended({ category: target.value }));
  return h("select", { id: "category", "aria-label": "Category", onchange },
    option("", "All categories"),
    entries.map(([name, count]) => option(name, `${spaced(name)} (${number(count)})`, name === chosen)));
}

function memoryRow(memory) {
  return h("li", h("button.row", { id: `memory-${memory.id}`, onclick: action(() => openMemory(memory.id)) },
    h("span.text", { dir: "auto", "data-lapsed": hasLapsed(memory) }, memory.speaker && h("b", `${memory.speaker}: `), memory.memory),
    h("span.aside",
      time(memory.created_at),
      "score" in memory && h("span.score", { title: "How well it matches, from 0 to 1" }, meter(memory.score), memory.score.toFixed(2))),
    h("span.facts", owners(memory), memory.categories?.slice(0, 6).map((name) => badge("plain", spaced(name))), standing(memory))));
}

const hasExpired = (memory) => memory.expiration_date < utcDay(new Date());
const hasLapsed = (memory) => hasExpired(memory) || Boolean(memory.superseded_by);

function standing(memory) {
  const { expiration_date: expiry, feedback } = memory;
  return [
    memory.metadata?.preference_type && badge("accent", "Preference"),
    memory.immutable && badge("accent", "Immutable"),
    memory.superseded_by && badge("warn", "Retired"),
    expiry && badge("warn", `${hasExpired(memory) ? "Expired" : "Until"} ${dayText(expiry)}`),
    feedback && badge(FEEDBACK[feedback].tone, FEEDBACK[feedback].label),
  ];
}

const period = (from, to) => (from === to ? dayText(from) : `${dayText(from)} – ${dayText(to)}`);

const noMemories = () => h("div.card", empty("memories", "Nothing is remembered yet",
  h("p", "Connect a client, then tell it something worth keeping. It will show here."),
  h("pre", "mcp-memory install"),
  h("p", "Or bring your notes and exports along with ", h("code", "mcp-memory import"), ".")));

const noMatches = (ids) => h("div.card", empty("search", "No memory matches",
  h("p", "Try other words, or fewer filters."),
  h("a.button", { href: address("memories", ids) }, "Clear search and filters")));
