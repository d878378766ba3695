// The queue of what probably needs a decision, one concern at a time.

const CONCERNS = {
  outdated: { title: "The newer seems to outdate the older", confirm: "Retire the older", keep: "Keep both" },
  repeat: { title: "These seem to say the same", confirm: "Retire the older", keep: "Keep both" },
  conflict: { title: "These preferences seem to conflict", confirm: "Retire the older", keep: "Keep both" },
  misfiled: { title: "This seems to be about the person, yet it is filed under a workspace", confirm: "Take it out of the workspace", keep: "Leave it there" },
};
const MOST_LOOKS = 20;

/** A look takes a while in a large store, so it is kept, and what has been decided since is left out of it. */
let queue = {};
const idsIn = (concern) => concern.memories.map((each) => each.id);

async function reviewView({ params, ids, afresh }) {
  const [key, start] = [JSON.stringify(ids), parseInt(params.start) || 0];
  if (queue.key !== key) queue = { key, decided: [], skipped: [] };
  const own = queue;
  if (afresh || own.start !== start) Object.assign(own, { look: await call("review", { ...ids, start }), start });
  const isOpen = (concern) => !own.decided.some((each) => each.name === String(idsIn(concern)) || idsIn(concern).includes(each.retired));
  const turnOf = (concern) => own.skipped.lastIndexOf(String(idsIn(concern)));
  const [first, ...rest] = own.look.concerns.filter(isOpen).sort((a, b) => turnOf(a) - turnOf(b));
  const older = own.look.next_start;
  return [
    heading("Review", first ? `${number(rest.length + 1)} to decide${older ? " so far" : ""}. Nothing changes until you do.` : "What probably needs a decision",
      own.decided.length > 0 && shortcut("u", "", "Undo", undoDecision)),
    first ? concernCard(first, rest.length > 0) : h("div.card", empty("done", older ? "Nothing to decide among these facts" : "Nothing to decide",
      h("p", "Facts that seem outdated or repeated, preferences that conflict and misfiled personal facts will show here."),
      h("div.actions", older && shortcut("o", ".primary", "Look at older facts", () => lookFurther(ids, older)),
        start > 0 && h("a.button", { href: address("review", ids) }, "Start again")))),
    rest.length > 0 && h("section.card", h("h2.band", "Next"), h("ul.rows", rest.slice(0, 5).map((concern) =>
      h("li.upcoming", badge("plain", titled(concern.kind)), h("span", { dir: "auto" }, shortened(concern.memories.at(-1).memory, 200)))))),
  ];
}

/** A button that its key presses too. */
const shortcut = (key, kind, label, work) =>
  button(kind, { id: `key-${key}`, "aria-keyshortcuts": key, onclick: action(work) }, label, h("kbd", { "aria-hidden": "true" }, key.toUpperCase()));

function concernCard(concern, hasNext) {
  const { title, confirm, keep } = CONCERNS[concern.kind];
  const ids = idsIn(concern);
  const isPair = ids.length === 2;
  const decide = (memory_ids, decision, said) => async () => {
    const own = queue;
    await call("decide", { memory_ids, decision });
    own.decided.push({ name: String(ids), memory_ids, retired: isPair && decision === "confirm" && memory_ids[0] });
    await render();
    toast(said);
  };
  const skip = () => queue.skipped.push(String(ids)) && render();
  const side = (memory, at) => h("div.side", isPair && h("h3", at ? "Newer" : "Older"), h("ul", memoryRow(memory, false)));
  return h("section.card.padded.concern", h("h2", title), h("div.sides", concern.memories.map(side)), h("div.actions",
    mayWrite() && [
      shortcut("c", ".primary", confirm, decide(ids, "confirm", isPair ? "Retired the older" : "Moved")),
      isPair && shortcut("n", "", "Retire the newer", decide(ids.toReversed(), "confirm", "Retired the newer")),
      shortcut("k", "", keep, decide(ids, "keep", "Kept. It will not be asked again.")),
    ],
    hasNext && shortcut("s", ".quiet", "Skip", skip)));
}

async function undoDecision() {
  await call("decide", { memory_ids: queue.decided.at(-1).memory_ids, decision: "undo" });
  queue.decided.pop();
  await changed("Undone");
}

/** Goes on until it has found something, or has looked for a while. */
async function lookFurther(ids, from) {
  const [own, asked] = [queue, location.hash];
  let [start, look] = [from, await call("review", { ...ids, start: from })];
  for (let looks = 1; looks < MOST_LOOKS && !look.concerns.length && look.next_start && location.hash === asked; looks += 1) {
    start = look.next_start;
    look = await call("review", { ...ids, start });
  }
  if (location.hash !== asked) return;
  Object.assign(own, { look, start });
  go(amended({ start }));
}
