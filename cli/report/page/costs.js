// The whole report, with what each node costs.

// The sizes that were timed, or else plausible ones for the user to change.
function readSymbols(data, model) {
  const timed = new Map(data.timing?.inputs);
  const symbols = new Map();
  for (const port of model.ports.filter((port) => port.outputs.length))
    axesOf(port.type).forEach((name, axis) => {
      if (!/^[A-Za-z_]\w*$/.test(name) || symbols.has(name)) return;
      const isBatch = /batch/i.test(name) || (axis === 0 && !/len|seq|time|sample/i.test(name));
      const isSide = axesOf(port.type).length === 4 && !/len|seq|past|cache/i.test(name);
      const guess = isBatch ? 1 : isSide ? 224 : 128;
      symbols.set(name, timed.has(port.name) ? Number(axesOf(timed.get(port.name))[axis]) : guess);
    });
  return symbols;
}

// `own` is a node's seconds if the model was timed, and else its multiply-adds. `cost` adds those
// of its subgraphs. It is worked out again when a symbol changes.
function settleCosts(report) {
  const {model, program, symbols, timing} = report;
  for (const node of [...model.nodes, ...(program?.nodes ?? [])]) node.own = 0;
  for (const node of model.nodes) {
    node.multiplyAdds = sumOf(node.records, (record) => evaluate(record.multiply_adds, symbols));
    node.liveBytes =
        Math.max(...node.records.map((record) => evaluate(record.live_bytes, symbols)));
    if (timing || node.subgraphs.length) continue;
    node.own = Math.max(node.multiplyAdds, 0) || 0;
    if (node.home) node.home.own += node.own;
  }
  for (const measure of timing?.measures ?? []) {
    measure.node.own += measure.seconds;
    if (measure.node.lead) measure.node.lead.own += measure.seconds;
  }
  for (const view of program ? [model, program] : [model]) {
    for (const node of [...view.nodes].reverse())
      node.cost =
          node.own + sumOf(node.subgraphs, (graph) => sumOf(graph.inner, (inner) => inner.cost));
    view.totalCost = sumOf(view.nodes, (node) => node.own);
    view.topCost = mostOf(view.nodes, (node) => node.own);
  }
}

function readReport(data) {
  const model = readView(data.model, false);
  const program = data.program && readView(data.program, true);
  if (program) linkViews(data, model, program);
  const steps = new Map(program?.nodes.map((step) => [step.record.id, step]));
  for (const measure of data.timing?.measures ?? []) {
    measure.node = steps.get(measure.step);
    (measure.node.measures ??= []).push(measure);
  }
  const report = {...data, model, program, symbols: readSymbols(data, model)};
  report.showCost = data.timing ? showTime : showCount;
  settleCosts(report);
  return report;
}
