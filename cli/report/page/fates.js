// What became of each of the model's nodes. Its `fate` is "runs", "planned", "folded", "repeat" or
// "removed", and its `counterparts` are the steps that do its work.

const isSizes = (node) => /^int(32|64)\[\d*\]$/.test(node.type);
const doesNothing = (node) => node.records.every(({op}) => op === "Identity" || op === "Dropout");

// The nodes that may have taken over from one that no step came from: the one whose result replaced
// its own, or else its readers, past those that turned out to change nothing.
function heirsOf(node) {
  if (node.successor) return [node.successor];
  const heirs = new Set(node.after);
  for (const heir of heirs)
    if (heir.successor === node) heir.after.forEach((next) => heirs.add(next));
  return [...heirs].filter((heir) => heir.successor !== node);
}

function inherit(node, heirs) {
  const {successor} = node;
  const takesOver = ({home}) => home && (successor || (home.record.kernel && !isSizes(node)));
  const isAlike = successor?.op === node.op && successor.type === node.type;
  if (isAlike && !node.before.includes(successor)) return "repeat";
  if (successor && doesNothing(node) && successor.fate !== "folded") return "removed";
  node.home = heirs.find(takesOver)?.home;
  if (node.home) node.counterparts = [node.home];
  if (node.home) return "runs";
  return ["planned", "folded"].find((fate) => heirs.some((heir) => heir.fate === fate)) ??
      "removed";
}

// Heirs first, with a stack of its own, since chains may be thousands long.
function settleFates(model, replacements, sources) {
  const ends = {constant: {fate: "folded"}, input: {fate: "removed"}};
  for (const [from, to] of replacements)
    if (sources.has(from)) sources.get(from).successor = sources.get(to) ?? ends[to];
  const entered = new Set();
  for (const stack = [...model.nodes]; stack.length;) {
    const node = stack.at(-1);
    if (node.fate) {
      stack.pop();
    } else if (entered.has(node)) {
      node.fate = inherit(node, heirsOf(node));
    } else {
      entered.add(node);
      for (const heir of heirsOf(node))
        if (heir.record && !entered.has(heir)) stack.push(heir);
    }
  }
}

// `home` is the step that does most of a node's work.
function linkViews(data, model, program) {
  const sources = new Map(model.nodes.map((node) => [node.source, node]));
  const reasons =
      new Map(data.refusals.map(({op, name, reason}) => [`${op} ${name ?? ""}`, reason]));
  for (const step of program.nodes) {
    const {parts, op} = step.record;
    step.lead = sources.get(step.source);
    if (!step.subgraphs.length) step.reason = reasons.get(`${op} ${step.name}`);
    if (step.lead) step.name = step.lead.name;
    for (const source of distinct(parts.map(([, source]) => source)))
      sources.get(source)?.counterparts.push(step);
  }
  for (const node of model.nodes.filter((node) => node.counterparts.length)) {
    const own = (step) => step.record.parts.filter(([, source]) => source === node.source);
    const rank = (step) => (step.record.kernel ? 0 : RANKING.length) +
        Math.min(...own(step).map(([op]) => rankOf(op)));
    node.home = leaderOf(node.counterparts, rank);
    node.fate = "runs";
  }
  for (const source of program.planned)
    if (sources.has(source)) sources.get(source).fate ??= "planned";
  settleFates(model, data.replacements, sources);
  for (const node of model.nodes)
    for (const step of node.counterparts) step.counterparts.push(node);

  for (const step of program.nodes) {
    step.members = step.counterparts.filter((node) => node.home === step);
    step.isFused = step.record.kernel !== null && !step.subgraphs.length && step.members.length > 1;
    const isOwn = (node) =>
        node === step.lead && node.records.some(({op}) => shortOp(op) === step.op);
    const parts = step.record.parts.map(([op]) => shortOp(op));
    parts.splice(parts.indexOf(step.op), 1);
    step.lines =
        step.isFused ? step.members.filter((node) => !isOwn(node)).map((node) => node.op) : parts;
    step.isIdle = step.record.role !== "step";
  }
  for (const node of model.nodes) {
    node.isIdle = !node.home || node.home.isIdle;
    node.fusedIn = node.home?.isFused ? node.home : undefined;
  }
}

// "cpu" for a step, or for a node that one runs.
function backendOf(node) {
  const step = node.graph.view.isProgram ? node : node.home;
  return step?.record?.role === "step" ? step.record.backend : undefined;
}
