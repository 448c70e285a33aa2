// The page's state, and what the buttons and keys do to it.

const byId = (id) => document.getElementById(id);
const fill = (id, ...children) => byId(id).replaceChildren(...children.flat(4).filter(Boolean));

const report = readReport(JSON.parse(byId("data").textContent));
const state = {
  graph: (report.timing ? report.program : report.model).root,
  selected: null,
  matches: null, // of the search, or null while there is none
  showCost: report.showCost,
};

// ---- Showing ----

function showHeader() {
  const {model, program, timing, symbols} = report;
  const folders = report.path.split("/").filter(Boolean);
  const isGeneric = /^(model|net|predict_net)\./.test(folders.at(-1));
  const name = folders.slice(isGeneric ? -2 : -1).join("/");
  const format =
      {onnx: "ONNX", tflite: "TFLite", caffe2: "Caffe2", mindir: "MindIR"}[report.format] ??
      report.format;
  const producer =
      report.producer_name && ` from ${report.producer_name} ${report.producer_version}`;
  document.title = `${name} · Tazza`;
  fill("title", name);
  fill("subtitle", `${format}${producer} · Tazza ${report.tazza}`);

  const figure = (title, value, aside, formula) => element(
      "div", typeof formula === "string" ? {title: formula} : {}, element("dt", {}, title),
      element("dd", {}, value, aside && element("small", {}, aside)));
  const steps = program && counted(program.nodes.filter(backendOf).length, "step");
  const work = timing ? sumOf(timing.measures, (measure) => measure.multiply_adds) :
                        evaluate(report.multiply_adds, symbols);
  const peak = timing ? mostOf(seriesOf(report), (item) => item.memory) :
                        evaluate(report.peak_bytes, symbols);
  fill(
      "figures",
      timing && figure("Median run", showTime(timing.median), counted(timing.threads, "thread")),
      figure("Nodes", showWhole(model.nodes.length), steps && `in ${steps}`),
      figure("Parameters", showCount(report.parameters), showBytes(report.parameter_bytes)),
      figure("Multiply-adds", showCount(work), null, report.multiply_adds),
      figure("Peak memory", showBytes(peak), null, !timing && report.peak_bytes),
  );
}

function showCaptions() {
  const {timing, symbols} = report;
  const sizes = [...symbols].map(([name, size]) => `${name} = ${size}`).join(", ");
  fill("sort", timing ? "Slowest first" : "Most work first");
  fill("cost-title", timing ? "Time for each step" : "Multiply-adds for each node");
  fill("memory-title", timing ? "Memory over the run" : "Memory over the run, as written");
  fill(
      "memory-key",
      timing ? [dot("memory"), "temporaries", dot("lasting"), "results"] : sizes && `at ${sizes}`);
}

function showTools() {
  const {graph} = state;
  const trail = [graph];
  while (trail[0].owner) trail.unshift(trail[0].owner.graph);
  const crumb = (level) => element(
      "button", {class: "clipped", click: () => actions.enter(level)},
      level.owner && `${level.owner.op} `, level.title);
  fill("trail", trail.map(crumb));
  byId("trail").hidden = !graph.owner;
  byId("view-model").setAttribute("aria-pressed", !graph.view.isProgram);
  byId("view-program").setAttribute("aria-pressed", graph.view.isProgram);
  byId("view-program").disabled = !report.program;
}

function showList() {
  const query = byId("search").value.trim();
  const nodes = search(state.graph.view, query);
  if (byId("sort").getAttribute("aria-pressed") === "true")
    nodes.sort((a, b) => (b.cost ?? 0) - (a.cost ?? 0));
  state.matches = query ? new Set(nodes) : null;
  const cost = query && sumOf(nodes, (node) => node.own ?? 0);
  fill(
      "count",
      query ? `${showWhole(nodes.length)} found` : counted(state.graph.view.nodes.length, "node"),
      cost && `, ${report.showCost(cost)}`);
  roster.load(nodes);
  viewport.refresh();
  charts.paint();
}

function showDetails() {
  const {selected, graph} = state;
  const hadFocus = byId("details").contains(document.activeElement);
  fill(
      "details",
      selected ? aboutNode(report, selected, actions) : aboutModel(report, graph.view, actions));
  fill("spoken", selected && `${selected.op} ${selected.name}, ${selected.type}`);
  byId("details").scrollTop = 0;
  if (hadFocus) byId("graph").focus({preventScroll: true});
}

function show(graph, selected) {
  const before = state.graph;
  Object.assign(state, {graph, selected});
  if (graph.view !== before.view) showList();
  if (graph !== before) showTools(), charts.load(), viewport.refresh();
  if (selected) viewport.reveal(selected);
  viewport.repaint();
  charts.paint();
  roster.reveal();
  showDetails();
}

// ---- Acting ----

const actions = {
  select: (node) => show(node?.graph ?? state.graph, node ?? null),
  enter: (graph) => show(graph, null),
  search(text) {
    byId("search").value = text;
    showList();
  },
  resize(symbol, size) {
    report.symbols.set(symbol, size);
    settleCosts(report);
    showHeader(), showCaptions(), showList(), charts.load();
    // The rest of the panel is replaced around the box that is being typed in.
    const fresh = aboutModel(report, state.graph.view, actions).flat(4).filter(Boolean);
    [...byId("details").children].forEach(
        (old, i) => old.querySelector("input") || old.replaceWith(fresh[i]));
  },
};

// The node itself, or what stands for it in that view.
function counterpartIn(view, node) {
  if (!node || node.graph.view === view) return node;
  if (!node.record)
    return view.ports.find((port) => port.name === node.name && port.op === node.op);
  return view.isProgram ? node.home : node.lead;
}

function switchView(view) {
  if (!view || view === state.graph.view) return;
  const {selected, graph} = state;
  const node = counterpartIn(view, selected);
  const neighbour =
      graph.owner && graph.inner.map((other) => counterpartIn(view, other)).find(Boolean);
  show((node ?? neighbour)?.graph ?? view.root, node ?? null);
}

// Down to a reader, up to a producer, or sideways in the layer.
function walk(dx, dy) {
  const {selected, graph} = state;
  if (!selected)
    return actions.select(viewport.layout.bands[0]?.vertices[0].node ?? graph.nodes[0]);
  const across = (node) => node.vertex.x - selected.vertex.x;
  const inLayer =
      viewport.layout.bands[selected.layer].vertices.map((vertex) => vertex.node).filter(Boolean);
  const choices = dy > 0 ? selected.after :
      dy < 0             ? selected.before :
                           inLayer.filter((node) => across(node) * dx > 0);
  const distance = (node) => Math.abs(node.layer - selected.layer) * 1e6 + Math.abs(across(node));
  if (choices.length) actions.select(leaderOf(choices, distance));
}

const openNode = (node) => node?.subgraphs.length && actions.enter(node.subgraphs[0]);

function back() {
  if (state.graph.owner)
    actions.select(state.graph.owner);
  else if (state.selected)
    actions.select(null);
  else
    actions.search("");
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  readTheme();
}

function onKeys(target, handlers) {
  target.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input") && target !== event.target;
    const handler = handlers[event.key];
    if (!handler || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    handler(event);
  });
}

// ---- Starting ----

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
const viewport =
    new Viewport(byId("graph"), byId("map"), state, {pick: actions.select, open: openNode});
const roster = new Roster(byId("list"), byId("search"), state, actions.select);
const charts = new Charts(
    {cost: byId("cost"), memory: byId("memory"), readout: byId("readout")}, report, state,
    (node) => {
      if (node) actions.select(counterpartIn(state.graph.view, node) ?? node);
    });

function changeTheme(isDark) {
  setTheme(isDark);
  viewport.refresh();
  charts.paint();
}
prefersDark.addEventListener("change", () => changeTheme(prefersDark.matches));

const clicks = {
  theme: () => changeTheme(!document.documentElement.classList.contains("dark")),
  sort({target}) {
    target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") !== "true");
    showList();
  },
  "view-model": () => switchView(report.model),
  "view-program": () => switchView(report.program),
  "zoom-in": () => viewport.zoom(1.4),
  "zoom-out": () => viewport.zoom(1 / 1.4),
  "zoom-fit": () => viewport.fit(),
};
for (const [id, click] of Object.entries(clicks)) byId(id).addEventListener("click", click);
byId("search").addEventListener("input", showList);

const toggleView = () => switchView(state.graph.view.isProgram ? report.model : report.program);
onKeys(document, {
  "/": () => (byId("search").focus(), byId("search").select()),
  v: toggleView,
  V: toggleView,
  "+": clicks["zoom-in"],
  "=": clicks["zoom-in"],
  "-": clicks["zoom-out"],
  0: clicks["zoom-fit"],
  Escape: back,
});
const arrow = (dx, dy) => (event) =>
    (event.shiftKey ? viewport.pan(80 * dx, 80 * dy) : walk(dx, dy));
onKeys(byId("graph"), {
  ArrowUp: arrow(0, -1),
  ArrowDown: arrow(0, 1),
  ArrowLeft: arrow(-1, 0),
  ArrowRight: arrow(1, 0),
  PageUp: () => viewport.pan(0, -0.8 * viewport.size.height),
  PageDown: () => viewport.pan(0, 0.8 * viewport.size.height),
  Home: () => actions.select(state.graph.nodes[0]),
  End: () => actions.select(state.graph.nodes.at(-1)),
  Enter: () => openNode(state.selected),
});
const listKeys = {
  ArrowUp: () => roster.advance(-1),
  ArrowDown: () => roster.advance(1),
  PageUp: () => roster.advance(-10),
  PageDown: () => roster.advance(10),
  Enter: () => (roster.advance(0), byId("graph").focus()),
};
onKeys(byId("list"), listKeys);
onKeys(byId("search"), {...listKeys, Escape: () => (actions.search(""), byId("graph").focus())});

showHeader(), showCaptions(), showTools(), showList(), showDetails();
charts.load();
byId("graph").focus({preventScroll: true, focusVisible: false});
