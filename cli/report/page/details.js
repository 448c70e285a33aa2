// The panel at the side: all about the selected node, or else about the model. `actions` has
// `select(node)`, `enter(graph)`, `search(text)` and `resize(symbol, size)`.

const MOST_ENTRIES = 60;
const MOST_PORTS = 5; // in the overview; the list has them all

const pair = (key, ...value) => element("div", {class: "pair"}, span("", key), span("", ...value));
const note = (classes, text) => element("p", {class: `note ${classes}`}, text);

function section(title, entries, most = MOST_ENTRIES) {
  const all = entries.filter(Boolean);
  const rest = all.length > most && span("faint", `and ${showWhole(all.length - most)} more`);
  return all.length ? [element("h3", {}, title), ...all.slice(0, most), rest] : [];
}

function entry(click, classes, ...children) {
  const attributes = {class: `entry ${classes}`};
  return element(
      click ? "button" : "div", click ? {...attributes, click} : attributes, ...children);
}

function nodeEntry(node, actions, current) {
  const label = span("clipped", dot(node.family), node.op, " ", span("faint", tailOf(node.name)));
  return entry(() => actions.select(node), node === current ? "current" : "", label);
}

function valueEntry(value, other, actions) {
  const name = value.name ?? (value.stored ? "" : other && other.name);
  const type = span("code faint", value.type, value.elements && ` = ${value.elements}`);
  return entry(
      other && (() => actions.select(other)), "",
      span("", name, span("faint", value.stored && " stored", value.planned && " from shapes")),
      type);
}

// ---- A node ----

function describeStep(step) {
  const {role, backend, kernel} = step.record;
  if (role === "view") return "Only changes the shape, so nothing runs.";
  if (!kernel) return `Changes where elements lie. ${backend} copies them only if it must.`;
  return `Runs on ${backend}, in the kernel “${kernel}”.`;
}

function describeFate(node) {
  if (node.graph.view.isProgram) return describeStep(node);
  if (node.home) return describeStep(node.home);
  return {
    planned: "Follows from shapes alone, so it is worked out once for each set of them.",
    folded: "Folded into a constant when the model is loaded.",
    repeat: "Repeats another node, whose result is used instead.",
    removed: "Removed when the model is loaded: no run needs it.",
  }[node.fate];
}

function figuresOf(report, node, step) {
  const measures = step?.measures ?? [];
  const seconds = sumOf(measures, (measure) => measure.seconds);
  const work = sumOf(measures, (measure) => measure.multiply_adds);
  const memory = mostOf(measures, (measure) => measure.temporary_bytes + measure.lasting_bytes);
  const share = (cost) => span("faint", ` ${showShare(cost / node.graph.view.totalCost)}`);
  const counts = node === step ? node.members : [node];
  const multiplyAdds = sumOf(counts, (source) => source.multiplyAdds);
  const formulas = counts.flatMap((source) => source.records.map((record) => record.multiply_adds));
  return [
    measures.length &&
        pair(step === node ? "Time" : "Time of its step", showTime(seconds), share(seconds)),
    measures.length > 1 &&
        measures.map((measure) => pair(`· ${measure.kernel}`, showTime(measure.seconds))),
    report.timing && node.subgraphs.length &&
        pair("Time inside", showTime(node.cost), share(node.cost)),
    measures.length && measures[0].calls !== 1 &&
        pair("Calls in a run", showCount(measures[0].calls)),
    work && pair("Speed", `${((2e-9 * work) / seconds).toFixed(1)} GFLOP/s`),
    multiplyAdds !== 0 &&
        pair(
            "Multiply-adds", showCount(multiplyAdds),
            !report.timing && multiplyAdds && share(multiplyAdds)),
    formulas.filter((formula) => typeof formula === "string")
        .map((formula) => pair("", span("code faint", formula))),
    measures.length ? pair("Memory in use", showBytes(memory)) :
                      node !== step && pair("Memory in use", showBytes(node.liveBytes)),
    node === step && measures[0]?.output && pair("Result", span("code", measures[0].output)),
  ].flat();
}

function counterpartsOf(node, actions) {
  const entries = (nodes) => nodes.map((other) => nodeEntry(other, actions, node));
  if (node.graph.view.isProgram)
    return [
      section(
          node.isFused ? `Fused from ${counted(node.members.length, "node")}` : "Comes from",
          entries(node.members)),
      section(
          "Does a part of", entries(node.counterparts.filter((source) => source.home !== node))),
      section(
          "Computes",
          [node.record.parts.length > 1 &&
           span("", node.record.parts.map(([op]) => shortOp(op)).join(", "))]),
    ];
  const readAs = node.records.map((record) => shortOp(record.op)).join(", ");
  return [
    section("Fused together", entries(node.fusedIn?.members ?? [])),
    section("As run", entries(node.counterparts)),
    section("Repeats", entries(node.fate === "repeat" ? [node.successor] : [])),
    section("Read as", [readAs !== node.op && span("", readAs)]),
  ];
}

function aboutOperator(report, node, actions) {
  const step = node.graph.view.isProgram ? node : node.home;
  const fate = describeFate(node);
  const bodies = node.subgraphs.map(
      (graph) => entry(
          () => actions.enter(graph), "",
          span("", `▸ ${graph.title} `, span("faint", counted(graph.inner.length, "node")))),
  );
  return [
    fate && note(step?.isFused ? "fused" : "", fate),
    step?.reason && note("warning", `It fell back. ${step.reason}.`),
    node.subgraphs.map(
        (graph) => graph.failure && note("warning", `${graph.title} cannot run: ${graph.failure}`)),
    section("Subgraphs", bodies),
    section("Cost", figuresOf(report, node, step)),
    counterpartsOf(node, actions),
  ];
}

function aboutNode(report, node, actions) {
  const attributes = node.record?.attributes.filter(([, value]) => typeof value === "string") ?? [];
  return [
    element(
        "button", {
          class: "icon close",
          "aria-label": "Back to the overview",
          click: () => actions.select(null)
        },
        "×"),
    element("h2", {}, dot(node.family), node.op),
    element("p", {class: "faint"}, node.name),
    node.record && aboutOperator(report, node, actions),
    section("Inputs", node.inputs.map((value) => valueEntry(value, value.producer, actions))),
    section("Outputs", node.outputs.map((value) => valueEntry(value, value.readers[0], actions))),
    section("Read by", node.after.map((reader) => nodeEntry(reader, actions))),
    section("Attributes", attributes.map(([name, value]) => pair(name, span("code", value)))),
  ];
}

// ---- The model ----

// The nodes' number and cost for each key, dearest first.
function totalsBy(report, view, keyOf, actions) {
  const groups = new Map();
  for (const node of view.nodes) {
    const key = keyOf(node);
    if (!key) continue;
    if (!groups.has(key)) groups.set(key, {key, family: node.family, count: 0, cost: 0});
    groups.get(key).count++;
    groups.get(key).cost += node.own;
  }
  const rows = [...groups.values()].sort((a, b) => b.cost - a.cost || b.count - a.count);
  return rows.map(
      ({key, family, count, cost}) => entry(
          () => actions.search(key),
          "total",
          span(
              "clipped", keyOf !== backendOf && dot(family), key,
              span("faint", ` × ${showWhole(count)}`)),
          span("faint", cost ? report.showCost(cost) : ""),
          meter(cost / rows[0].cost),
          ),
  );
}

function symbolEntry(report, [name, size], actions) {
  if (report.timing) return pair(name, showWhole(size));
  const input = ({target}) => target.checkValidity() && actions.resize(name, target.valueAsNumber);
  return pair(
      name,
      element(
          "input", {type: "number", min: 0, required: "", value: size, "aria-label": name, input}));
}

function timingOf({timing}) {
  if (!timing) return [];
  const times = {
    Load: timing.load,
    "First run": timing.first,
    Median: timing.median,
    Minimum: timing.minimum
  };
  return [
    ...Object.entries(times).map(([name, seconds]) => pair(name, showTime(seconds))),
    pair("Timed", `${counted(timing.runs, "run")} on ${counted(timing.threads, "thread")}`),
  ];
}

function fatesOf({model, program}, actions) {
  if (!program) return [];
  const fused = model.nodes.filter((node) => node.fusedIn);
  const steps = distinct(fused.map((node) => node.fusedIn));
  const row = (word, count, text) => count &&
      entry(() => (actions.enter(model.root), actions.search(word)), "",
            `${counted(count, "node")} ${text}`);
  const tagged = (tag) => model.nodes.filter((node) => tagOf(node) === tag).length;
  return [
    row("fused", fused.length, `fused into ${counted(steps.length, "step")}`),
    row("folded", tagged("folded"), "folded into constants"),
    row("planned", tagged("planned"), "planned from shapes"),
    row("repeat", tagged("repeat"), "found to repeat others"),
    row("removed", tagged("removed"), "removed"),
  ];
}

const KEYS = [
  [["/"], "Search"],
  [["↑", "↓", "←", "→"], "Go from node to node"],
  [["Enter", "Esc"], "Into a subgraph, and out"],
  [["V"], "As written, or as run"],
  [["+", "−", "0"], "Zoom, or Ctrl and the wheel"],
];

function keyEntry([keys, text]) {
  return pair(span("keys", keys.map((key) => element("kbd", {}, key))), text);
}

function aboutModel(report, view, actions) {
  const ports = (side) => report.model.ports.filter((port) => port[side].length);
  const portEntry = (port) => valueEntry({name: port.name, type: port.type}, port, actions);
  return [
    report.failure && note("warning", `It cannot run: ${report.failure}`),
    section("Timing", timingOf(report)),
    section("Inputs", ports("outputs").map(portEntry), MOST_PORTS),
    section(
        report.timing ? "Timed at" : "Sizes for the figures",
        [...report.symbols].map((symbol) => symbolEntry(report, symbol, actions))),
    section("Outputs", ports("inputs").map(portEntry), MOST_PORTS),
    section("Optimised", fatesOf(report, actions)),
    section(
        "Steps on each back end",
        report.program ? totalsBy(report, report.program, backendOf, actions) : []),
    section("Operators", totalsBy(report, view, (node) => node.op, actions)),
    section("Keys", KEYS.map(keyEntry)),
  ];
}
