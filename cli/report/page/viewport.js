// The part of a graph that is in sight: panning, zooming, picking, and the map beside it.

const MARGIN = 60;
const MAP_ROOM = 70;

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

class Viewport {
  // `state` has the `graph`, the `selected` node, the `matches` and `showCost`.
  constructor(canvas, map, state, {pick, open}) {
    Object.assign(this, {canvas, map, state});
    this.watchPointers(pick);
    canvas.addEventListener("dblclick", (event) => open(this.nodeAt(event)));
    canvas.addEventListener("wheel", (event) => this.turnWheel(event), {passive: false});
    for (const type of ["pointerdown", "pointermove"])
      map.addEventListener(type, (event) => this.dragMap(event));
    new ResizeObserver(() => this.refresh()).observe(canvas);
  }

  get layout() {
    const {graph} = this.state;
    if (!graph.layout) graph.nodes.forEach(sizeNode);
    return (graph.layout ??= layOut(graph.nodes));
  }

  get size() {
    return {
      width: Math.max(this.canvas.clientWidth - MAP_ROOM, 200),
      height: Math.max(this.canvas.clientHeight, 200)
    };
  }

  get wholeScale() {
    const {width, height} = this.size;
    return Math.min(
        1, (width - MARGIN) / this.layout.width, (height - 1.5 * MARGIN) / this.layout.height);
  }

  // The point of the graph at the centre, and the scale. At first it is the top, at a size to read.
  get camera() {
    const {layout, size} = this;
    if (layout.camera) return layout.camera;
    const scale = clamp((size.width - MARGIN) / layout.width, 0.8, 1);
    const x = layout.width * scale < size.width ? layout.width / 2 :
                                                  (layout.bands[0]?.vertices[0].x ?? 0);
    return (layout.camera = {
      x,
      y: Math.min(layout.height / 2, (size.height / 2 - MARGIN) / scale),
      scale
    });
  }

  moveTo(x, y, scale = this.camera.scale) {
    Object.assign(
        this.camera,
        {x: clamp(x, 0, this.layout.width), y: clamp(y, 0, this.layout.height), scale});
    this.repaint();
  }

  pan(dx, dy) {
    const {x, y, scale} = this.camera;
    this.moveTo(x + dx / scale, y + dy / scale);
  }

  // The point `fixed` of the graph stays where it is on the screen.
  zoom(factor, fixed = this.camera) {
    const {x, y, scale} = this.camera;
    const next = clamp(scale * factor, Math.min(this.wholeScale, 0.5), 2.5);
    this.moveTo(
        fixed.x + ((x - fixed.x) * scale) / next, fixed.y + ((y - fixed.y) * scale) / next, next);
  }

  fit() {
    this.moveTo(this.layout.width / 2, this.layout.height / 2, this.wholeScale);
  }

  // Moves no further than it must, unless the node is far away.
  reveal(node) {
    const {camera, size} = this;
    const scale = camera.scale < 0.5 ? 0.85 : camera.scale;
    const approach = (from, to, room, extent) => {
      const slack = Math.max((room / 2 - MARGIN) / scale - extent / 2, 0);
      return Math.abs(to - from) > room / scale / 2 + 2 * extent || scale !== camera.scale ?
          to :
          clamp(from, to - slack, to + slack);
    };
    const x = approach(camera.x, node.x + node.width / 2, size.width, node.width);
    this.moveTo(x, approach(camera.y, node.y + node.height / 2, size.height, node.height), scale);
  }

  // ---- Pointers ----

  pointAt(event) {
    const {camera, size} = this;
    const box = this.canvas.getBoundingClientRect();
    return {
      x: camera.x + (event.clientX - box.left - size.width / 2) / camera.scale,
      y: camera.y + (event.clientY - box.top - size.height / 2) / camera.scale,
    };
  }

  nodeAt(event) {
    const {x, y} = this.pointAt(event);
    const band = this.layout.bands.find((band) => band.bottom >= y);
    const covers = ({node}) =>
        node && x >= node.x && x <= node.x + node.width && y >= node.y && y <= node.y + node.height;
    return band?.vertices.find(covers)?.node;
  }

  watchPointers(pick) {
    const {canvas} = this;
    const held = new Map();
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    let travel = 0;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      travel = held.size ? Infinity : 0;
      held.set(event.pointerId, event);
    });
    canvas.addEventListener("pointermove", (event) => {
      const last = held.get(event.pointerId);
      canvas.style.cursor = last ? "grabbing" : this.nodeAt(event) ? "pointer" : "";
      if (!last) return;
      const other = [...held.values()].find((finger) => finger !== last);
      if (other)
        this.zoom(distance(event, other) / distance(last, other) || 1, this.pointAt(other));
      else
        this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
      travel += distance(last, event);
      held.set(event.pointerId, event);
    });
    canvas.addEventListener(
        "pointerup",
        (event) => held.delete(event.pointerId) && travel < 5 && pick(this.nodeAt(event)));
    canvas.addEventListener("pointercancel", (event) => held.delete(event.pointerId));
  }

  turnWheel(event) {
    event.preventDefault();
    const [dx, dy] =
        [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 20 : 1));
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(-clamp(dy, -30, 30) / 120), this.pointAt(event));
    else if (event.shiftKey)
      this.pan(dx + dy, 0);
    else
      this.pan(dx, dy);
  }

  // ---- The map ----

  // From the graph to the map, which squeezes each axis on its own.
  get projection() {
    const {layout, map} = this;
    const kx = Math.min((map.clientWidth - 12) / layout.width, 0.07);
    const ky = Math.min((map.clientHeight - 12) / layout.height, 0.2);
    return {kx, ky, left: (map.clientWidth - kx * layout.width) / 2, top: 6};
  }

  dragMap(event) {
    if (event.buttons !== 1) return;
    this.map.setPointerCapture(event.pointerId);
    const {kx, ky, left, top} = this.projection;
    const x = (event.offsetX - left) / kx;
    const y = (event.offsetY - top) / ky;
    const band = this.layout.bands.find((band) => band.bottom >= y) ?? this.layout.bands.at(-1);
    const nearest = band &&
        leaderOf(band.vertices, (vertex) => (vertex.node ? Math.abs(vertex.x - x) : Infinity));
    const allInSight = this.layout.width * this.camera.scale < this.size.width;
    if (nearest) this.moveTo(allInSight ? this.layout.width / 2 : nearest.x, y);
  }

  paintMap(scene) {
    const {kx, ky, left, top} = this.projection;
    const pen = penFor(this.map);
    if (!this.map.width || !this.map.height) return;
    if (!this.picture) {
      for (const node of this.state.graph.nodes) {
        pen.globalAlpha = !scene.matches ? 0.8 : scene.matches.has(node) ? 1 : 0.08;
        pen.fillStyle = theme[node.family];
        pen.fillRect(
            left + node.x * kx, top + node.y * ky, Math.max(node.width * kx, 1),
            Math.max(node.height * ky, 1));
      }
      this.picture = new OffscreenCanvas(this.map.width, this.map.height);
      this.picture.getContext("2d").drawImage(this.map, 0, 0);
    } else {
      pen.drawImage(this.picture, 0, 0, this.map.clientWidth, this.map.clientHeight);
    }
    const [x0, x1] =
        [scene.left, scene.right].map((x) => clamp(left + x * kx, 1.5, this.map.clientWidth - 1.5));
    const [y0, y1] =
        [scene.top, scene.bottom].map((y) => clamp(top + y * ky, 1.5, this.map.clientHeight - 1.5));
    pen.strokeStyle = pen.fillStyle = theme.accent;
    pen.roundRect(x0, y0, x1 - x0, Math.max(y1 - y0, 3), 4);
    pen.globalAlpha = 0.12;
    pen.fill();
    pen.globalAlpha = 1;
    pen.stroke();
  }

  // ---- Painting ----

  paint() {
    const {camera, size, canvas, state} = this;
    const left = camera.x - size.width / 2 / camera.scale;
    const top = camera.y - size.height / 2 / camera.scale;
    const scene = {
      ...state,
      related: new Set(state.selected?.fusedIn?.members),
      layout: this.layout,
      scale: camera.scale,
      left,
      top,
      right: left + canvas.clientWidth / camera.scale,
      bottom: top + size.height / camera.scale,
    };
    const pen = penFor(canvas);
    pen.scale(camera.scale, camera.scale);
    pen.translate(-left, -top);
    paintGraph(pen, scene);
    this.paintMap(scene);
  }

  repaint() {
    this.frame ||= requestAnimationFrame(() => ((this.frame = 0), this.paint()));
  }

  // After a change that the map shows too.
  refresh() {
    this.picture = null;
    this.repaint();
  }
}
