// Draws a graph on a canvas: only the layers in sight, and less of each the smaller they are.

const PADDING = 11;
const LINE_HEIGHT = 15;
const MOST_LINES = 6;
const WIDEST_NODE = 270;

const theme = {};

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const names =
      `page panel line outline text faint edge accent accent-wash fused fused-text cost memory
    lasting warning product elementwise reduction movement quantization control port port-text sans mono`;
  for (const name of names.split(/\s+/)) theme[name] = style.getPropertyValue(`--${name}`).trim();
  theme.fonts = {
    title: `600 12.5px ${theme.sans}`,
    small: `11px ${theme.sans}`,
    code: `10.5px ${theme.mono}`
  };
}

// Clears it, at the screen's resolution. The result draws in CSS pixels.
function penFor(canvas) {
  const ratio = devicePixelRatio;
  const [width, height] =
      [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * ratio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(ratio, ratio);
  pen.textRendering = "optimizeSpeed"; // so that no ligature changes a name
  return pen;
}

// ---- Text ----

const ruler = document.createElement("canvas").getContext("2d");
const letterWidths = {
  title: new Map(),
  small: new Map(),
  code: new Map()
};

// As much as fits in `room`. Adding up letters is near enough, and far quicker than measuring
// texts.
function fitText(text, font, room) {
  const widths = letterWidths[font];
  const letters = [];
  let width = 0;
  for (const letter of text) {
    if (!widths.has(letter)) {
      ruler.font = theme.fonts[font];
      widths.set(letter, ruler.measureText(letter).width);
    }
    width += widths.get(letter);
    if (width > room + 0.5)
      return {text: letters.length > 2 ? `${letters.slice(0, -2).join("")}…` : "", width: room};
    letters.push(letter);
  }
  return {text, width};
}

const widthOf = (text, font) => fitText(text, font, WIDEST_NODE).width;

function write(pen, text, font, colour, x, y, room) {
  const fitted = fitText(text, font, room);
  pen.font = theme.fonts[font];
  pen.fillStyle = theme[colour];
  pen.fillText(fitted.text, x, y);
  return fitted.width;
}

// ---- Nodes ----

// Exporters' names are long paths, whose ends tell them apart.
function tailOf(name, most = 26) {
  return name.length > most ? `…${[...name.slice(-2 * most)].slice(1 - most).join("")}` : name;
}

function linesOf(node) {
  const tally = (op) =>
      `${op} × ${node.lines.filter((line) => line === op).length}`.replace(/ × 1$/, "");
  const ops = node.lines.length > MOST_LINES ? distinct(node.lines).map(tally) : node.lines;
  const lines = ops.map((op) => `+ ${op}`);
  if (lines.length > MOST_LINES)
    lines.splice(MOST_LINES - 1, Infinity, `+ ${lines.length - MOST_LINES + 1} more`);
  return [
    ...lines,
    ...node.subgraphs.map((graph) => `▸ ${graph.title}, ${counted(graph.inner.length, "node")}`)
  ];
}

function tagOf(node) {
  const step = node.graph.view.isProgram ? node : node.home;
  return step ? (backendOf(step) ?? "view") : (node.fate ?? "");
}

function sizeNode(node) {
  const isPort = !node.record;
  node.shownLines = linesOf(node);
  const first = isPort ? widthOf(tailOf(node.name) || node.op, "title") :
                         widthOf(node.op, "title") + widthOf(tailOf(node.name), "small") +
          widthOf(tagOf(node), "small") + 20;
  const last = widthOf(showShape(node.type), "code") + (node.cost ? 58 : 0);
  const widest = Math.max(
      first, last, mostOf(node.shownLines, (line) => widthOf(line, "small")), isPort ? 60 : 110);
  node.width = Math.min(widest + 2 * PADDING + 4, WIDEST_NODE);
  node.height = 42 + node.shownLines.length * LINE_HEIGHT;
}

function outline(pen, node, margin) {
  pen.beginPath();
  const radius = (node.record ? 7 : 15) + margin;
  pen.roundRect(
      node.x - margin, node.y - margin, node.width + 2 * margin, node.height + 2 * margin, radius);
}

function paintLabels(pen, node, showCost) {
  const left = node.x + PADDING + 2;
  const room = node.width - 2 * PADDING - 4;
  const [top, bottom] = [node.y + 17, node.y + node.height - 10];
  if (!node.record) {
    pen.textAlign = "center";
    write(pen, tailOf(node.name) || node.op, "title", "port-text", left + room / 2, top, room);
    write(pen, showShape(node.type), "code", "port-text", left + room / 2, bottom, room);
    return;
  }
  pen.textAlign = "right";
  const fellBack = (node.home ?? node).reason;
  const tag =
      write(pen, tagOf(node), "small", fellBack ? "warning" : "faint", left + room + 2, top, 70);
  const cost = node.cost ?
      write(pen, showCost(node.cost), "small", "cost", left + room + 2, bottom, 60) + 6 :
      0;
  pen.textAlign = "left";
  const op =
      write(pen, node.op, "title", node.isIdle ? "faint" : "text", left, top, room - tag - 6) + 7;
  write(pen, tailOf(node.name), "small", "faint", left + op, top, room - op - tag - 8);
  node.shownLines.forEach(
      (line, i) => write(
          pen, line, "small", line[0] === "+" ? "fused-text" : "control", left,
          top + (i + 1) * LINE_HEIGHT, room),
  );
  write(pen, showShape(node.type), "code", "faint", left, bottom, room - cost);
}

function paintNode(pen, node, scene) {
  const isFound = !scene.matches || scene.matches.has(node) || node === scene.selected;
  if (scene.scale < 0.3) {
    pen.globalAlpha = isFound ? 1 : 0.2;
    const least = 1.5 / scene.scale;
    pen.fillStyle = theme[node.family];
    pen.fillRect(node.x, node.y, Math.max(node.width, least), Math.max(node.height, least));
    return;
  }
  outline(pen, node, 0);
  pen.fillStyle = theme[!node.record ? "port" : node.isIdle ? "page" : "panel"];
  pen.globalAlpha = isFound || node.record ? 1 : 0.3;
  pen.fill();
  pen.globalAlpha = isFound ? 1 : 0.4;
  if (node.record) {
    pen.strokeStyle = theme.outline;
    pen.lineWidth = 1;
    pen.setLineDash(node.isIdle ? [3, 3] : []);
    pen.stroke();
    pen.setLineDash([]);
    pen.fillStyle = theme[node.family];
    pen.beginPath();
    pen.roundRect(node.x + 4, node.y + 7, 3, node.height - 14, 2);
    pen.fill();
    pen.fillStyle = theme.cost;
    const share = Math.min(node.cost / node.graph.view.topCost, 1) || 0;
    pen.fillRect(node.x + 7, node.y + node.height - 2.5, (node.width - 14) * share, 2.5);
  }
  paintLabels(pen, node, scene.showCost);
}

// ---- Edges ----

// Edges arrive side by side.
function arrivalOf(above, below) {
  const count = below.up.length;
  if (!below.node || count > 64) return below.x;
  return below.x +
      (below.up.indexOf(above) - (count - 1) / 2) * Math.min(16, (below.width - 24) / count);
}

function traceEdge(path, bands, above, below) {
  const [from, to] = [bands[above.layer], bands[below.layer]];
  const x = arrivalOf(above, below);
  const [end, middle] = [to.top - (below.node ? 5 : 0), (from.bottom + to.top) / 2];
  path.moveTo(above.x, from.top + (above.node?.height ?? 0));
  path.lineTo(above.x, from.bottom);
  path.bezierCurveTo(above.x, middle, x, middle - 3, x, end);
}

function traceArrow(path, x, y) {
  path.moveTo(x - 3.2, y - 6);
  path.lineTo(x + 3.2, y - 6);
  path.lineTo(x, y);
}

// Whether the edge is on the way from `source` to a reader that `wanted` accepts.
const leadsTo = (source, below, wanted) => below.node ?
    wanted(below.node) :
    source.after.some((reader) => reader.layer > below.layer && wanted(reader));

function paintEdges(pen, scene, visible) {
  const {selected, layout} = scene;
  const [plain, chosen] = [0, 1].map(() => ({lines: new Path2D(), arrows: new Path2D()}));
  const fused = new Path2D();
  const feeders = new Set(selected?.before);
  for (const above of visible)
    for (const below of above.down) {
      if (Math.max(above.x, below.x) < scene.left - WIDEST_NODE) continue;
      if (Math.min(above.x, below.x) > scene.right + WIDEST_NODE) continue;
      const {source} = above;
      const isChosen = source === selected ||
          (feeders.has(source) && leadsTo(source, below, (node) => node === selected));
      const paths = isChosen ? chosen : plain;
      traceEdge(paths.lines, layout.bands, above, below);
      if (below.node) traceArrow(paths.arrows, arrivalOf(above, below), below.node.y);
      if (source.fusedIn && leadsTo(source, below, (node) => node.fusedIn === source.fusedIn))
        traceEdge(fused, layout.bands, above, below);
    }
  pen.strokeStyle = pen.fillStyle = theme.fused;
  pen.lineWidth = 18;
  pen.stroke(fused);
  for (const {node} of visible)
    if (node?.fusedIn) outline(pen, node, 6), pen.fill();
  for (const [paths, colour, width] of [[plain, theme.edge, 1.2], [chosen, theme.accent, 1.8]]) {
    pen.strokeStyle = pen.fillStyle = colour;
    pen.lineWidth = Math.max(width, 0.6 / scene.scale);
    pen.stroke(paths.lines);
    pen.fill(paths.arrows);
  }
}

// An edge that the layout left out is a dashed stub at each of its ends.
function paintStubs(pen, node) {
  const isCut = (from, to) => to.layer > from.reach + 1;
  const x = node.x + node.width - 16;
  pen.beginPath();
  if (node.before.some((other) => isCut(other, node)))
    pen.moveTo(x, node.y), pen.lineTo(x + 8, node.y - 16);
  if (node.after.some((other) => isCut(node, other)))
    pen.moveTo(x, node.y + node.height), pen.lineTo(x + 8, node.y + node.height + 16);
  pen.strokeStyle = theme.edge;
  pen.lineWidth = 1.2;
  pen.setLineDash([3, 2]);
  pen.stroke();
  pen.setLineDash([]);
}

// The scene has the graph's `layout`, its `scale`, the four sides of what is in sight, the
// `selected` node, the `related` ones, and the `matches` of a search (or null).
function paintGraph(pen, scene) {
  const margin = 5 * LAYER_GAP;
  const bands = scene.layout.bands.filter(
      (band) => band.bottom + margin > scene.top && band.top < scene.bottom);
  const visible = bands.flatMap((band) => band.vertices);
  if (bands.length < 400) paintEdges(pen, scene, visible);
  for (const {node} of visible) {
    if (!node || node.x > scene.right || node.x + node.width < scene.left) continue;
    if (scene.scale >= 0.3) paintStubs(pen, node);
    paintNode(pen, node, scene);
    pen.globalAlpha = 1;
    if (node !== scene.selected && !scene.related.has(node)) continue;
    outline(pen, node, 0.5);
    pen.strokeStyle = node === scene.selected ? theme.accent : theme["fused-text"];
    pen.lineWidth = (node === scene.selected ? 2 : 1) / Math.min(scene.scale, 1);
    pen.stroke();
  }
}
