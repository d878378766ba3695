// Talking to the server, and the place in the page, which lives in the address after the #.

const KEY = "mcp-memory key";
const KINDS = ["user", "agent", "app", "run"];

class KeyNeeded extends Error {}

async function post(path, body) {
  const key = sessionStorage.getItem(KEY);
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(`dashboard/${path}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(
    (cause) => Promise.reject(new Error("The server does not answer. Start it with `mcp-memory ui`, then try again.", { cause })),
  );
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const detail = isJson ? (await response.json()).detail : `The server answered ${response.status} ${response.statusText}.`;
  throw response.status === 401 ? new KeyNeeded(detail) : new Error(detail);
}

const call = async (name, given = {}) => (await post(`calls/${name}`, given)).json();

async function download(format, ids) {
  const href = URL.createObjectURL(await (await post("export", { format, ...ids })).blob());
  h("a", { href, download: `memories-${utcDay(new Date())}.${format === "markdown" ? "md" : format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The view, its parameters, and the one entity that every view is narrowed to, if any. */
function place() {
  const [view, query] = location.hash.slice(1).split("?");
  const params = Object.fromEntries(new URLSearchParams(query));
  const type = KINDS.find((kind) => params[`${kind}_id`]);
  const entity = type && { type, name: params[`${type}_id`] };
  const page = Math.max(1, parseInt(params.page) || 1);
  return { view: Object.hasOwn(VIEWS, view) ? view : "memories", params, page, entity, ids: idsOf(entity) };
}

const idsOf = (entity) => (entity ? { [`${entity.type}_id`]: entity.name } : {});

function address(view, params) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#${view}${query && `?${query}`}`;
}

/** This view with some parameters changed, from its first page. */
const amended = (changes) => address(place().view, { ...place().params, page: null, ...changes });
const narrowedTo = (entity) => amended({ user_id: null, agent_id: null, app_id: null, run_id: null, ...idsOf(entity) });

function go(hash) {
  if (hash === location.hash) render();
  else location.hash = hash;
}
