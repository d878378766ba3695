// The relation graph: a picture, and the same relations as a list.

const sentence = (link) => [h("bdi", spaced(link.source)), " ", h("i", spaced(link.relationship)), " ", h("bdi", spaced(link.target))];

function graphCard(links, name, width) {
  if (!links.count && !name) {
    return h("div.card", empty("graph", "No relations yet",
      h("p", "They come from the ", h("code", "relations"), " that a client saves with a memory, or from extraction with the graph turned on in Settings.")));
  }
  return card("Relations", `${counted(links.count, "relation")}, newest first. Choose a name to see what touches it.`,
    h("div.toolbar", searchBox("search", "Find a name", name, (text) => go(amended({ name: text })))),
    links.count ? [
      graph(links.results, width),
      h("details", h("summary", "As a list, with their memories"),
        h("ul.links", links.results.map((link) =>
          h("li", h("button", { onclick: action(() => openMemory(link.memory_id)) }, sentence(link)), owners(link))))),
    ] : empty("search", "No name matches"),
    pager(links));
}

function graph(links, width) {
  const { nodes, edges } = network(links);
  const height = Math.round(Math.min(680, Math.max(260, (nodes.length * 15_000) / width + 120)));
  layOut(nodes, edges, width, height);
  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" },
    svg("path", { d: "M0 .5 8 4 0 7.5z" }));
  const picture = svg("svg.graph", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Relation graph" },
    arrow, edges.map(edgeLine), edges.map(edgeLabel), nodes.map(nodeShape));
  return withArrowKeys(picture, "a");
}

/** Each user has their own nodes: one person's "sister" is not another's. Relations between one pair share a line. */
function network(links) {
  const nodes = new Map();
  const edges = new Map();
  const node = (name, user) => {
    const key = JSON.stringify([user, spaced(name).toLowerCase()]);
    const label = shortened(spaced(name), 20);
    if (!nodes.has(key)) nodes.set(key, { key, name, user, label, degree: 0, halfWidth: 12 + 3.4 * label.length });
    return nodes.get(key);
  };
  for (const link of links) {
    const [from, to] = [node(link.source, link.user_id), node(link.target, link.user_id)];
    const key = from.key + to.key;
    if (!edges.has(key)) {
      edges.set(key, { from, to, names: new Set(), isReturn: edges.has(to.key + from.key) });
      from.degree += 1;
      to.degree += 1;
    }
    edges.get(key).names.add(spaced(link.relationship));
  }
  return { nodes: [...nodes.values()], edges: [...edges.values()] };
}

/** Stress majorisation: nodes end as far apart as the hops between them. No chance, so the picture is always the same. */
function layOut(nodes, edges, width, height) {
  const hops = hopsBetween(nodes, edges);
  nodes.forEach((node, at) => Object.assign(node, { x: Math.sqrt(at + 1) * Math.cos(at * 2.4), y: Math.sqrt(at + 1) * Math.sin(at * 2.4) }));
  for (let round = 0; round < 300; round++) {
    nodes.forEach((node, i) => {
      let [x, y, total] = [0, 0, 0];
      nodes.forEach((other, j) => {
        if (i === j) return;
        const weight = hops[i][j] ** -2;
        const stretch = hops[i][j] / (Math.hypot(node.x - other.x, node.y - other.y) || 1);
        x += weight * (other.x + stretch * (node.x - other.x));
        y += weight * (other.y + stretch * (node.y - other.y));
        total += weight;
      });
      if (total) Object.assign(node, { x: x / total, y: y / total });
    });
  }
  fit(nodes, "x", width, Math.max(...nodes.map((each) => each.halfWidth)) + 4, 230);
  fit(nodes, "y", height, 28, 130);
  separate(nodes);
}

function hopsBetween(nodes, edges) {
  const hops = nodes.map((a) => nodes.map((b) => (a === b ? 0 : Infinity)));
  for (const { from, to } of edges.filter((each) => each.from !== each.to)) {
    const [i, j] = [nodes.indexOf(from), nodes.indexOf(to)];
    hops[i][j] = hops[j][i] = 1;
  }
  for (const k of nodes.keys()) for (const row of hops) for (const j of nodes.keys()) row[j] = Math.min(row[j], row[k] + hops[k][j]);
  const apart = Math.max(2, ...hops.flat().filter(Number.isFinite));
  return hops.map((row) => row.map((each) => Math.min(each, apart)));
}

function fit(nodes, axis, length, margin, mostPerHop) {
  const values = nodes.map((each) => each[axis]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const scale = Math.min(mostPerHop, (length - 2 * margin) / (high - low));
  for (const node of nodes) node[axis] = length / 2 + (node[axis] - (low + high) / 2) * scale;
}

/** Moves overlapping names apart, up and down. */
function separate(nodes) {
  for (let round = 0; round < 20; round++) {
    for (const a of nodes) for (const b of nodes) {
      if (a !== b && Math.abs(a.x - b.x) < a.halfWidth + b.halfWidth + 4 && a.y <= b.y && b.y - a.y < 30) {
        a.y -= 0.5;
        b.y += 0.5;
      }
    }
  }
}

/** Where the line from `other` meets the node's outline. */
function rim(node, other) {
  const [dx, dy] = [other.x - node.x, other.y - node.y];
  const share = Math.min((node.halfWidth + 2) / Math.abs(dx), 15 / Math.abs(dy), 0.5);
  return { x: node.x + dx * share, y: node.y + dy * share };
}

function edgeLine({ from, to }) {
  const [start, end] = [rim(from, to), rim(to, from)];
  return from !== to && svg("line", { x1: start.x, y1: start.y, x2: end.x, y2: end.y, "marker-end": "url(#arrow)" });
}

function edgeLabel({ from, to, names, isReturn }) {
  const [start, end] = [rim(from, to), rim(to, from)];
  const share = 0.5 + 0.12 * Math.sign(from.degree - to.degree); // Away from the busier end, where lines crowd.
  const drop = from === to ? 22 : isReturn ? 13 : 0;
  const at = { x: start.x + (end.x - start.x) * share, y: start.y + (end.y - start.y) * share + drop };
  return svg("text.relationship", at, shortened([...names].join(", "), 24));
}

function nodeShape({ name, user, label, degree, halfWidth, x, y }) {
  return svg(degree > 2 ? "a.hub" : "a", { href: amended({ name }) },
    svg("title", user ? `${name} (user ${user})` : name),
    svg("rect", { x: x - halfWidth, y: y - 13, width: 2 * halfWidth, height: 26, rx: 13 }),
    svg("text", { x, y }, label));
}
