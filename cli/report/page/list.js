// The list of nodes, and searching it. Only the rows in sight exist.

const ROW_HEIGHT = 42;

// Texts become text nodes, so a model's names are never read as markup.
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      made.addEventListener(name, value);
    else
      made.setAttribute(name, value);
  }
  for (const child of children.flat(2))
    if (child) made.append(child);
  return made;
}

const span = (classes, ...children) => element("span", {class: classes}, ...children);
const dot = (colour) => element("i", {class: "dot", style: `--colour: var(--${colour})`});
const meter = (share) =>
    element("span", {class: "meter", style: `--share: ${Math.min(100 * share || 0, 100)}%`});

function searchTextOf(node) {
  const steps = node.graph.view.isProgram ? [node] : node.counterparts;
  const sources = node.graph.view.isProgram ? node.counterparts : [];
  const values = [...node.outputs, ...node.inputs.filter((value) => value.stored)];
  const words = [
    [node, ...sources].map(({op, name}) => [op, name]),
    node.records?.map((record) => record.parts?.map(([op]) => op) ?? record.op),
    values.map((value) => value.name),
    node.outputs.map((value) => [value.type, showShape(value.type).replaceAll("×", "x")]),
    steps.map(({record}) => record?.kernel && `${record.backend}:${record.kernel}`),
    node.record && tagOf(node),
    (node.fusedIn || node.isFused) && "fused",
  ];
  return words.flat(3).filter(Boolean).join("\n").toLowerCase();
}

// The nodes that hold every word, in any letter case.
function search(view, query) {
  const words = query.toLowerCase().replaceAll("×", "x").split(/\s+/).filter(Boolean);
  const [inputs, outputs] =
      ["outputs", "inputs"].map((side) => view.ports.filter((port) => port[side].length));
  const nodes = [...inputs, ...view.nodes, ...outputs];
  return nodes.filter(
      (node) => words.every((word) => (node.searchText ??= searchTextOf(node)).includes(word)));
}

class Roster {
  constructor(scroller, input, state, pick) {
    Object.assign(this, {scroller, input, state, pick, nodes: []});
    scroller.addEventListener("scroll", () => this.paint());
    new ResizeObserver(() => this.paint()).observe(scroller);
  }

  load(nodes) {
    this.nodes = nodes;
    this.scroller.firstElementChild.style.height = `${nodes.length * ROW_HEIGHT + 6}px`;
    this.scroller.scrollTop = 0;
    this.reveal();
  }

  // Selects the node so many rows from the selected one.
  advance(rows) {
    const from = this.nodes.indexOf(this.state.selected);
    if (this.nodes.length)
      this.pick(this.nodes[from < 0 ? 0 : clamp(from + rows, 0, this.nodes.length - 1)]);
  }

  reveal() {
    const {scroller} = this;
    const top = this.nodes.indexOf(this.state.selected) * ROW_HEIGHT;
    if (top >= 0)
      scroller.scrollTop =
          clamp(scroller.scrollTop, top + 2 * ROW_HEIGHT - scroller.clientHeight, top - ROW_HEIGHT);
    this.paint();
  }

  row(node, index) {
    const isSelected = node === this.state.selected;
    const attributes = {
      id: `row-${index}`,
      class: "row",
      role: "option",
      style: `top: ${index * ROW_HEIGHT}px`,
      "aria-selected": isSelected,
      "aria-posinset": index + 1,
      "aria-setsize": this.nodes.length,
      click: () => this.pick(node),
    };
    if (isSelected) this.input.setAttribute("aria-activedescendant", attributes.id);
    const fused = node.lines.length ? span("faint", ` + ${node.lines.length}`) : null;
    const place = node.graph.owner ? "↳ " : "";
    return element(
        "div",
        attributes,
        dot(node.family),
        span(node.isIdle ? "clipped faint" : "clipped", element("b", {}, node.op), fused),
        span("amount faint", node.cost ? this.state.showCost(node.cost) : ""),
        span("name faint clipped", place + tailOf(node.name, 30)),
        node.cost ? meter(node.cost / node.graph.view.topCost) : null,
    );
  }

  paint() {
    const {scroller} = this;
    const first = Math.max(Math.floor(scroller.scrollTop / ROW_HEIGHT) - 5, 0);
    const shown =
        this.nodes.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 10);
    this.input.removeAttribute("aria-activedescendant");
    scroller.firstElementChild.replaceChildren(
        ...shown.map((node, i) => this.row(node, first + i)));
  }
}
