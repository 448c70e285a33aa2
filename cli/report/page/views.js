// The report's data as two views, each a tree of graphs: the model as it is written, and the
// program that a session makes of it.

const FAMILIES = [
  ["quantization", /quantize|^Cast/i],
  ["product", /Conv|MatMul|Gemm|Einsum|Atten|Product|LSTM|GRU|RNN|Recurrent|^Linear[CR]|SVM|Tree/],
  ["reduction", /Norm|Pool|Reduce|Softmax|^Arg|LRN|TopK|CumSum|Hardmax|Suppression|FT$|Roi/],
  ["movement", /Shape|squeeze|Flatten|Transpose|Concat|Split|Slice|Gather|Scatter|Expand|Tile/i],
  ["movement", /^Pad|Resize|Identity|Dropout|Space|Range|Size|Sequence|Optional|Constant|NonZero/],
];

const shortOp = (op) => op.slice(op.lastIndexOf(".") + 1);
const familyOf = (op) => FAMILIES.find(([, pattern]) => pattern.test(op))?.[0] ?? "elementwise";
const distinct = (items) => [...new Set(items)];

// One of a file's nodes may have been read as several. The first of these kinds speaks for it.
const RANKING = ["product", "reduction", "elementwise", "quantization", "movement"];
const rankOf = (op) => RANKING.indexOf(familyOf(op));
const leaderOf = (items, rank) =>
    items.reduce((best, item) => (rank(item) < rank(best) ? item : best));

function groupBySource(records) {
  const groups = [];
  for (const record of records) {
    if (groups.at(-1)?.[0].source === record.source)
      groups.at(-1).push(record);
    else
      groups.push([record]);
  }
  return groups;
}

function makeNode(graph, fields) {
  return {graph, inputs: [], outputs: [], subgraphs: [], counterparts: [], lines: [], ...fields};
}

function readNode(view, graph, records, values) {
  const leader = leaderOf(records, (record) => rankOf(record.op));
  const listed = (side) => records.flatMap((record) => record[side].map((i) => values[i]));
  const outputs = listed("outputs").filter(Boolean);
  const own = new Set(outputs);
  const [op, source] = leaderOf(leader.parts ?? [[leader.op, leader.source]], ([op]) => rankOf(op));
  const node = makeNode(graph, {
    record: leader,
    records,
    source,
    op: shortOp(leader.spelling ?? op),
    family: familyOf(op),
    inputs: listed("inputs").filter((value) => value && !own.has(value)),
    outputs,
  });
  view.nodes.push(node);
  for (const [title, body] of records.flatMap((record) => record.attributes)) {
    if (typeof body === "string") continue;
    node.subgraphs.push(readGraph(view, body, node, title));
    node.family = "control";
  }
  return node;
}

function readGraph(view, record, owner, title) {
  const graph = {view, owner, title, failure: record.failure};
  const values = record.values.map((value) => ({...value, readers: []}));
  // Arithmetic on shapes would crowd out the steps, and is no part of a run.
  const isPlanned = (node) => node.role === "planned";
  for (const node of record.nodes.filter(isPlanned)) {
    view.planned.add(node.source);
    for (const i of node.outputs)
      if (i >= 0) values[i].planned = true;
  }
  const records = record.nodes.filter((node) => !isPlanned(node));
  const groups = view.isProgram ? records.map((node) => [node]) : groupBySource(records);
  graph.inner = groups.map((group) => readNode(view, graph, group, values));

  const portOf = (side, port) => {
    const value = values[port.value];
    const op = port.state ? "State" : side === "outputs" ? "Input" : "Output";
    value.name ??= port.name;
    return makeNode(
        graph, {op, family: "port", name: port.name ?? value.name ?? "", [side]: [value]});
  };
  const outputs =
      record.outputs.filter((port) => port.value >= 0).map((port) => portOf("inputs", port));
  for (const node of [...graph.inner, ...outputs])
    for (const value of distinct(node.inputs)) value.readers.push(node);
  for (const port of record.inputs)
    if (port.stored) values[port.value].stored = true;
  const showsUnread = !owner && !view.isProgram;
  const inputs =
      record.inputs
          .filter((port) => !port.stored && (showsUnread || values[port.value]?.readers.length))
          .map((port) => portOf("outputs", port));

  graph.nodes = [...inputs, ...graph.inner, ...outputs];
  for (const node of graph.inner) {
    const isResult = (value) => value.readers.length || value.name !== null;
    node.outputs =
        node.outputs.some(isResult) ? node.outputs.filter(isResult) : node.outputs.slice(-1);
    node.name = node.record.name ?? node.outputs.find((value) => value.name)?.name ?? "";
  }
  for (const node of graph.nodes) {
    for (const value of node.outputs) value.producer = node;
    node.type = (node.outputs[0] ?? (node.record ? null : node.inputs[0]))?.type ?? "";
  }
  for (const node of graph.nodes) {
    node.before = distinct(node.inputs.map((value) => value.producer).filter(Boolean));
    node.after = distinct(node.outputs.flatMap((value) => value.readers));
  }
  if (!owner) view.ports = [...inputs, ...outputs];
  return graph;
}

function readView(record, isProgram) {
  const view = {isProgram, nodes: [], planned: new Set()};
  view.root = readGraph(view, record, null, "Main graph");
  return view;
}
