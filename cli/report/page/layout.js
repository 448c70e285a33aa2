// Lays a graph out from top to bottom, by Sugiyama's method: layers, an order in each, and then
// positions. A node's edges share one trunk, which has a vertex in each layer that it crosses.

const NODE_GAP = 28;
const TRUNK_GAP = 12;
const LAYER_GAP = 24;
const MOST_TRUNK_VERTICES = 60000;
const LONG_TRUNK = 40;
const SWEEPS = 6;

// Each node goes as high as it can, and then sinks to its readers if that makes no more edges
// longer.
function assignLayers(nodes) {
  for (const node of nodes) node.layer = mostOf(node.before, (other) => other.layer + 1);
  for (const node of [...nodes].reverse())
    if (node.after.length && node.before.length <= node.after.length)
      node.layer = node.after.reduce((least, other) => Math.min(least, other.layer), Infinity) - 1;
}

// Sets `reach`, the last layer of a node's trunk. If the trunks are too many, the longest are cut.
function limitTrunks(nodes) {
  const lengthOf = (node) => node.reach - node.layer;
  for (const node of nodes)
    node.reach = Math.max(node.layer, mostOf(node.after, (other) => other.layer - 1));
  let total = sumOf(nodes, lengthOf);
  for (const node of [...nodes].sort((a, b) => lengthOf(b) - lengthOf(a))) {
    if (total <= MOST_TRUNK_VERTICES) break;
    total -= lengthOf(node);
    node.reach = node.layer;
  }
}

// A vertex is a node's own, or else a piece of the trunk of its `source`.
function makeLayers(nodes) {
  const makeVertex = (source, layer) => {
    const node = layer === source.layer ? source : null;
    return {node, source, layer, width: node?.width ?? 0, up: [], down: []};
  };
  const join = (above, below) => (above.down.push(below), below.up.push(above));
  for (const node of nodes) node.vertex = makeVertex(node, node.layer);
  for (const node of nodes) {
    const trunk = [node.vertex];
    for (let layer = node.layer + 1; layer <= node.reach; layer++)
      trunk.push(makeVertex(node, layer));
    for (const reader of node.after)
      if (reader.layer <= node.reach + 1) join(trunk[reader.layer - node.layer - 1], reader.vertex);
    for (let i = 1; i < trunk.length; i++) join(trunk[i - 1], trunk[i]);
  }
  // Depth first, which leaves a tree without crossings.
  const layers = Array.from({length: mostOf(nodes, (node) => node.layer + 1)}, () => []);
  const roots = nodes.map((node) => node.vertex).filter((vertex) => !vertex.up.length);
  const stack = roots.sort((a, b) => a.layer - b.layer).reverse();
  for (let vertex; (vertex = stack.pop());) {
    if (vertex.order !== undefined) continue;
    vertex.order = layers[vertex.layer].push(vertex) - 1;
    for (let i = vertex.down.length; i-- > 0;) stack.push(vertex.down[i]);
  }
  return layers;
}

// ---- Order ----

const byOrder = (a, b) => a.order - b.order;
const renumber = (layer) => layer.forEach((vertex, order) => (vertex.order = order));

// Between a layer and the next, with a Fenwick tree of the edges' lower ends so far.
function countCrossings(layer, next) {
  if (layer.length < 2 || next.length < 2) return 0;
  const tree = new Array(next.length + 1).fill(0);
  let crossings = 0;
  for (const vertex of layer) {
    for (const {order} of vertex.down)
      for (let i = next.length - order - 1; i > 0; i -= i & -i) crossings += tree[i];
    for (const {order} of vertex.down)
      for (let i = next.length - order; i < tree.length; i += i & -i) tree[i]++;
  }
  return crossings;
}

// Sorts by the mean place of each vertex's neighbours on one side. One that has none stays put.
function sortLayer(layer, side) {
  if (layer.length < 2) return;
  const movable = layer.filter((vertex) => vertex[side].length);
  for (const vertex of movable)
    vertex.pull = sumOf(vertex[side], (other) => other.order) / vertex[side].length;
  movable.sort((a, b) => b.pull - a.pull || b.order - a.order);
  layer.forEach((vertex, i) => (layer[i] = vertex[side].length ? movable.pop() : vertex));
  renumber(layer);
}

function orderLayers(layers) {
  let best = null;
  let fewest = Infinity;
  for (let sweep = 0;; sweep++) {
    const crossings =
        layers.reduce((sum, layer, i) => sum + countCrossings(layer, layers[i + 1] ?? []), 0);
    if (crossings < fewest) [best, fewest] = [layers.map((layer) => [...layer]), crossings];
    if (!fewest || sweep === SWEEPS) break;
    for (const layer of sweep % 2 ? [...layers].reverse() : layers)
      sortLayer(layer, sweep % 2 ? "down" : "up");
  }
  best.forEach(renumber);
  for (const vertex of best.flat()) vertex.up.sort(byOrder), vertex.down.sort(byOrder);
  return best;
}

// ---- Positions, after Brandes and Köpf ----

// Trunks are to stay straight, so an edge that crosses one is not made vertical.
function findCrossers(layers) {
  for (const layer of layers) {
    const trunkAbove = (vertex) =>
        (!vertex.node && !vertex.up[0].node ? vertex.up[0].order : undefined);
    let limit = -1;
    for (const vertex of layer) vertex.leftLimit = limit = trunkAbove(vertex) ?? limit;
    limit = Infinity;
    for (const vertex of [...layer].reverse())
      vertex.rightLimit = limit = trunkAbove(vertex) ?? limit;
  }
}

const crossesTrunk = (above, below) =>
    above.order < below.leftLimit || above.order > below.rightLimit;

// Weights and other leaves are not to pull the main line aside.
const isMinor = (above, below) => !above.up.length && below.isFed;

// Joins each vertex to a median neighbour where it can, into blocks that will share one position.
function alignBlocks(rows, side, direction) {
  const blocks = [];
  for (const row of rows) {
    let reached = -Infinity;
    for (const vertex of row) {
      const edgeTo = (other) => (side === "up" ? [other, vertex] : [vertex, other]);
      const near =
          row === rows[0] ? [] : vertex[side].filter((other) => !isMinor(...edgeTo(other)));
      const medians = near.length ? [near[(near.length - 1) >> 1], near[near.length >> 1]] : [];
      const isFree = (other) =>
          other.order * direction > reached && !crossesTrunk(...edgeTo(other));
      const partner = (direction > 0 ? medians : medians.reverse()).find(isFree);
      if (partner)
        reached = partner.order * direction;
      else
        blocks.push({x: 0, next: [], waiting: 0});
      vertex.block = partner ? partner.block : blocks.at(-1);
    }
  }
  return blocks;
}

// Packs the blocks to one side, and then draws those with room to spare towards the other.
function packBlocks(rows, blocks) {
  for (const row of rows)
    for (let i = 1; i < row.length; i++) {
      const [a, b] = [row[i - 1], row[i]];
      const distance = (a.width + b.width) / 2 + (a.node || b.node ? NODE_GAP : TRUNK_GAP);
      a.block.next.push({block: b.block, distance});
      b.block.waiting++;
    }
  const placed = blocks.filter((block) => !block.waiting);
  for (const from of placed)
    for (const {block, distance} of from.next) {
      block.x = Math.max(block.x, from.x + distance);
      if (!--block.waiting) placed.push(block);
    }
  for (const from of placed.reverse())
    if (from.next.length)
      from.x = from.next.reduce((x, to) => Math.min(x, to.block.x - to.distance), Infinity);
}

// From each of four corners; a vertex then goes between the middle two of its places.
function placeSection(layers) {
  const vertices = layers.flat();
  const trials = [];
  for (const side of ["up", "down"])
    for (const direction of [1, -1]) {
      const rows = layers.map((layer) => (direction > 0 ? layer : [...layer].reverse()));
      if (side === "down") rows.reverse();
      packBlocks(rows, alignBlocks(rows, side, direction));
      const places = vertices.map((vertex) => vertex.block.x * direction);
      const left = places.reduce((a, b) => Math.min(a, b));
      trials.push({direction, places, left, right: places.reduce((a, b) => Math.max(a, b))});
    }
  const narrowest = leaderOf(trials, (trial) => trial.right - trial.left);
  const shiftOf = (trial) =>
      (trial.direction > 0 ? narrowest.left - trial.left : narrowest.right - trial.right);
  vertices.forEach((vertex, i) => {
    const places = trials.map((trial) => trial.places[i] + shiftOf(trial)).sort((a, b) => a - b);
    vertex.x = (places[1] + places[2]) / 2;
  });
}

// The node at which all branches meet again, but for long trunks; if this layer has one.
function waistOf(layer) {
  const isLong = ({node, source}) => !node && source.reach - source.layer > LONG_TRUNK;
  const fed = layer.filter((vertex) => vertex.up.length && !isLong(vertex));
  return fed.length === 1 && fed[0].up.filter((above) => !isMinor(above, fed[0])).length > 1 ?
      fed[0] :
      null;
}

// Blocks that repeat would each drift further aside, so the waists are put on one line.
function placeAcross(layers) {
  const vertices = layers.flat();
  for (const vertex of vertices) vertex.isFed = vertex.up.some((above) => above.up.length);
  findCrossers(layers);
  const waists = layers.map(waistOf).filter(Boolean);
  [null, ...waists].forEach((waist, i) => {
    const section = layers.slice(waist?.layer ?? 0, waists[i]?.layer);
    placeSection(section);
    const guides = waist ? [waist] : (waists[0]?.up ?? section[0]);
    const centre = sumOf(guides, (vertex) => vertex.x) / guides.length;
    for (const vertex of section.flat()) vertex.x -= centre;
  });
  const overhang = mostOf(vertices, (vertex) => vertex.width / 2 - vertex.x);
  for (const vertex of vertices) vertex.x += overhang;
  return mostOf(vertices, (vertex) => vertex.x + vertex.width / 2);
}

// The nodes are in running order, and have a `width` and a `height`. They get the `x` and `y` of
// their top left corner.
function layOut(nodes) {
  if (!nodes.length) return {bands: [], width: 0, height: 0};
  assignLayers(nodes);
  limitTrunks(nodes);
  const layers = orderLayers(makeLayers(nodes));
  const width = placeAcross(layers);
  let top = 0;
  const bands = layers.map((vertices) => {
    const band = {vertices, top, bottom: top + mostOf(vertices, (vertex) => vertex.node?.height)};
    for (const {node, x} of vertices)
      if (node) [node.x, node.y] = [x - node.width / 2, top];
    const swerve =
        mostOf(vertices, (vertex) => mostOf(vertex.down, (other) => Math.abs(other.x - vertex.x)));
    top = band.bottom + LAYER_GAP + Math.min(swerve / 12, 3 * LAYER_GAP);
    return band;
  });
  return {bands, width, height: bands.at(-1).bottom};
}
