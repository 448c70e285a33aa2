// Two charts over the running order: what each step costs, and the memory in use while it runs.

const AXIS_WIDTH = 58;

// Timed steps if there are any; else the nodes of the model's graph, at the symbols' present sizes.
function seriesOf(report, graph) {
  if (report.timing)
    return report.timing.measures.map((measure) => ({
                                        node: measure.node,
                                        cost: measure.seconds,
                                        lasting: measure.lasting_bytes,
                                        memory: measure.lasting_bytes + measure.temporary_bytes,
                                      }));
  return graph.inner.map((node) => ({node, cost: node.cost, lasting: 0, memory: node.liveBytes}));
}

class Charts {
  constructor({cost, memory, readout}, report, state, pick) {
    Object.assign(this, {cost, memory, readout, report, state, series: [], hovered: -1});
    for (const canvas of [cost, memory]) {
      canvas.addEventListener("pointermove", (event) => this.hover(this.indexAt(event)));
      canvas.addEventListener("pointerleave", () => this.hover(-1));
      canvas.addEventListener("click", (event) => pick(this.series[this.indexAt(event)]?.node));
    }
    cost.addEventListener("keydown", (event) => {
      const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
      if (!step) return;
      const marked = this.series.map((item) => this.isMarked(item));
      const from = step > 0 ? marked.lastIndexOf(true) : marked.indexOf(true);
      pick(this.series[clamp(from + step, 0, this.series.length - 1)]?.node);
      event.preventDefault();
    });
    new ResizeObserver(() => this.paint()).observe(cost);
  }

  load() {
    const {graph} = this.state;
    const source =
        graph.view.isProgram ? (graph.inner.find((step) => step.lead)?.lead.graph ?? graph) : graph;
    this.series = seriesOf(
        this.report, source.view.isProgram || !graph.owner ? this.report.model.root : source);
    this.hovered = -1;
    this.paint();
  }

  get pitch() {
    return Math.min((this.cost.clientWidth - AXIS_WIDTH) / this.series.length, 48);
  }

  // Where several share a few pixels, it is the tallest that the user sees and means.
  indexAt(event) {
    const [first, last] =
        [-1.5, 1.5].map((dx) => Math.floor((event.offsetX + dx - AXIS_WIDTH) / this.pitch));
    const key = event.target === this.cost ? "cost" : "memory";
    let best = -1;
    for (let i = Math.max(first, 0); i <= Math.min(last, this.series.length - 1); i++)
      if (best < 0 || this.series[i][key] > this.series[best][key]) best = i;
    return best;
  }

  hover(index) {
    if (index === this.hovered) return;
    this.hovered = index;
    this.paint();
  }

  isMarked({node}) {
    const {selected} = this.state;
    return node === selected || Boolean(selected?.counterparts.includes(node));
  }

  isDimmed({node}) {
    const {matches} = this.state;
    return matches && !matches.has(node) && !node.counterparts.some((other) => matches.has(other));
  }

  // Draws the axis and the marks behind a chart, and returns the height of an amount.
  paintFrame(pen, canvas, most, show) {
    const {pitch} = this;
    const [top, bottom] = [6, canvas.clientHeight - 1];
    pen.fillStyle = theme["accent-wash"];
    this.series.forEach((item, i) => {
      if (i === this.hovered || this.isMarked(item))
        pen.fillRect(AXIS_WIDTH + i * pitch - 1, 0, pitch + 2, bottom);
    });
    pen.fillStyle = theme.line;
    for (const y of most ? [top, bottom] : [bottom])
      pen.fillRect(AXIS_WIDTH, y, canvas.clientWidth, 1);
    pen.textAlign = "right";
    if (most) write(pen, show(most), "small", "faint", AXIS_WIDTH - 7, top + 4, AXIS_WIDTH);
    write(pen, "0", "small", "faint", AXIS_WIDTH - 7, bottom, AXIS_WIDTH);
    return (amount) => (amount > 0 ? Math.max(((bottom - top) * amount) / most, 1) : 0);
  }

  // Over a chart that has gaps.
  paintApology(pen, canvas, isUnknown) {
    if (!this.series.some(isUnknown)) return;
    const text = "Where sizes depend on data, only “tazza bench --html” can tell";
    pen.globalAlpha = 1;
    pen.textAlign = "right";
    write(pen, text, "small", "faint", canvas.clientWidth, 22, canvas.clientWidth - AXIS_WIDTH);
  }

  paintCost() {
    const {pitch, series, cost: canvas} = this;
    const pen = penFor(canvas);
    const heightOf =
        this.paintFrame(pen, canvas, mostOf(series, (item) => item.cost), this.report.showCost);
    const gap = pitch > 3 ? Math.min(pitch / 4, 3) : 0;
    series.forEach((item, i) => {
      const height = heightOf(item.cost);
      pen.globalAlpha = this.isDimmed(item) ? 0.2 : 1;
      pen.fillStyle = this.isMarked(item) ? theme.accent : theme.cost;
      pen.fillRect(
          AXIS_WIDTH + i * pitch + gap / 2, canvas.clientHeight - 1 - height,
          Math.max(pitch - gap, 1), height);
    });
    this.paintApology(pen, canvas, ({node}) => Number.isNaN(node.multiplyAdds));
  }

  paintMemory() {
    const {pitch, series, memory: canvas} = this;
    const pen = penFor(canvas);
    const heightOf = this.paintFrame(pen, canvas, mostOf(series, (item) => item.memory), showBytes);
    const bottom = canvas.clientHeight - 1;
    for (const key of ["memory", "lasting"]) {
      if (!series.some((item) => item[key])) continue;
      pen.beginPath();
      pen.moveTo(AXIS_WIDTH, bottom);
      series.forEach(
          (item, i) => [i, i + 1].forEach(
              (at) => pen.lineTo(AXIS_WIDTH + at * pitch, bottom - heightOf(item[key]))));
      pen.lineTo(AXIS_WIDTH + series.length * pitch, bottom);
      pen.strokeStyle = pen.fillStyle = theme[key];
      pen.globalAlpha = key === "memory" ? 0.25 : 0.7;
      pen.fill();
      pen.globalAlpha = 1;
      pen.stroke();
    }
    this.paintApology(pen, canvas, (item) => Number.isNaN(item.memory));
  }

  paint() {
    this.paintCost();
    this.paintMemory();
    const item = this.series[this.hovered] ?? this.series.find((item) => this.isMarked(item));
    const cost = item?.cost ? `${this.report.showCost(item.cost)} · ` : "";
    const memory = item?.memory ? `${showBytes(item.memory)} in use · ` : "";
    this.readout.textContent = item ? `${cost}${memory}${item.node.op} ${item.node.name}` : "";
  }
}
