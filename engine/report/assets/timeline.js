// Zoom and pan. It runs after tooltips.js, which moves each <title> to a data-tip.

/** A stretch of steps, of which the plot shows `length` ms from `start`. timeline.cpp draws the opening view. */
class Timeline {
  /** @param {Element} stretch */
  constructor(stretch) {
    this.plot = /** @type {SVGSVGElement} */ (find(stretch, ".plot"));
    this.slider = /** @type {HTMLInputElement} */ (find(stretch, "input"));
    this.total = numbers(this.plot, "data-ms")[0];
    this.start = 0;
    this.length = this.total;
    this.spans = [...this.plot.querySelectorAll(".strip [data-tip]")].map((rect) => ({
      start: (numbers(rect, "x")[0] / 100) * this.total,
      length: (numbers(rect, "width")[0] / 100) * this.total,
      height: numbers(rect, "height")[0],
      top: Number(/ (.*)\)/.exec(rect.parentElement?.getAttribute("transform") ?? "")?.[1] ?? 0),
      name: (rect.getAttribute("data-tip") ?? "").replace(/: [^:]*$/, ""),
      colour: rect.getAttribute("class"),
    }));
    this.listenToControls(find(stretch, ".controls"));
    this.listenToPointers();
    this.reset();
    new ResizeObserver(() => this.show(this.start, this.length)).observe(this.plot);
  }

  reset() {
    const [start, end] = numbers(this.plot, "data-view");
    this.show(start, end - start);
  }

  /** @param {number} factor @param {number} about the fraction of the plot's width that stays in place */
  zoom(factor, about = 0.5) {
    const deepest = 4000; // beyond that, the strip is too wide for a browser to place spans on exactly
    const length = clamp(this.length / factor, this.total / deepest, this.total);
    this.show(this.start + about * (this.length - length), length);
  }

  /** @param {number} fraction of the plot's width */
  pan(fraction) {
    this.show(this.start + fraction * this.length, this.length);
  }

  /** @param {number} start @param {number} length */
  show(start, length) {
    this.length = length;
    this.start = clamp(start, 0, Math.max(0, this.total - length));
    const strip = find(this.plot, ".strip");
    strip.setAttribute("x", `${this.percent(0)}%`);
    strip.setAttribute("width", `${(100 * this.total) / length}%`);
    this.slider.disabled = length >= this.total;
    this.slider.valueAsNumber = this.slider.disabled ? 0 : this.start / (this.total - length);
    const pixels = this.plot.getBoundingClientRect().width;
    if (pixels === 0) return; // it is folded away
    this.drawLabels(pixels);
    this.drawAxis(pixels);
  }

  /** @param {number} ms */
  percent(ms) {
    return (100 * (ms - this.start)) / this.length;
  }

  /** @param {number} pixels */
  drawLabels(pixels) {
    const labels = this.spans.flatMap((span, index) => {
      const next = this.spans[index + 1];
      const covered = next?.top === span.top && next.start < span.start + 0.99 * span.length;
      const [left, right] = [span.start, span.start + span.length].map((ms) => clamp(this.percent(ms), 0, 100));
      const room = (((right - left) / 100) * pixels - 6) / 6.6;
      // "backward lstm.l2" shrinks to "lstm.l2" and then to "l2", since its colour says the rest.
      const layer = /^(?:forward|backward|bucket|wait for|queue|step) (.*)/.exec(span.name)?.[1] ?? span.name;
      const name = [span.name, layer, layer.replace(/.*\./, "")].find((text) => text.length <= room);
      if (!name || covered || span.height < 16) return [];
      const place = { x: `${(left + right) / 2}%`, y: span.top + span.height / 2 };
      return [svgElement("text", { class: `inside ${span.colour}`, ...place }, name)];
    });
    find(this.plot, ".labels").replaceChildren(...labels);
  }

  /** @param {number} pixels */
  drawAxis(pixels) {
    const rough = (this.length * 70) / pixels;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
    const decimals = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 12);
    const y = numbers(this.plot, "height")[0] - 22;
    const marks = [];
    for (
      let tick = Math.ceil(this.start / step);
      tick * step <= this.start + this.length && marks.length < 200;
      tick++
    ) {
      const x = `${this.percent(tick * step)}%`;
      marks.push(svgElement("line", { class: "edge", x1: x, x2: x, y1: y - 4, y2: y + 1 }));
      marks.push(svgElement("text", { class: "muted middle", x, y: y + 12 }, (tick * step).toFixed(decimals)));
    }
    find(this.plot, ".axis").replaceChildren(...marks);
  }

  /** @param {Element} controls */
  listenToControls(controls) {
    /** @type {Record<string, () => void>} */
    const actions = {
      in: () => this.zoom(2),
      out: () => this.zoom(0.5),
      all: () => this.show(0, this.total),
      reset: () => this.reset(),
      left: () => this.pan(-0.2),
      right: () => this.pan(0.2),
    };
    /** @type {Record<string, string | undefined>} */
    const keys = { "+": "in", "=": "in", "-": "out", 0: "reset", ArrowLeft: "left", ArrowRight: "right" };
    controls.removeAttribute("hidden");
    for (const button of controls.querySelectorAll("[data-do]")) {
      button.addEventListener("click", actions[button.getAttribute("data-do") ?? ""]);
    }
    this.slider.addEventListener("input", () =>
      this.show(this.slider.valueAsNumber * (this.total - this.length), this.length),
    );
    this.plot.setAttribute("tabindex", "0");
    this.plot.addEventListener("keydown", (event) => {
      const action = keys[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[action]();
    });
  }

  listenToPointers() {
    /** @param {MouseEvent} event */
    const place = (event) => {
      const box = this.plot.getBoundingClientRect();
      return (event.clientX - box.left) / box.width;
    };
    /** @type {Map<number, number>} where each finger, or the mouse, last was */
    const held = new Map();
    this.plot.addEventListener("pointerdown", (event) => held.set(event.pointerId, place(event)));
    document.addEventListener("pointerup", (event) => held.delete(event.pointerId));
    document.addEventListener("pointercancel", (event) => held.delete(event.pointerId));
    document.addEventListener("pointermove", (event) => {
      const before = held.get(event.pointerId);
      if (before === undefined) return;
      const now = place(event);
      const other = [...held].find(([id]) => id !== event.pointerId)?.[1];
      held.set(event.pointerId, now);
      if (other === undefined) this.pan(before - now);
      else if (Math.abs(before - other) > 0.02) this.zoom(Math.abs((now - other) / (before - other)) || 1, other);
    });
    this.plot.addEventListener("dblclick", (event) => this.zoom(event.shiftKey ? 0.5 : 2, place(event)));
    // A plain turn of the wheel still scrolls the page.
    /** @param {WheelEvent} event */
    const onWheel = (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), place(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / 800);
      else return;
      event.preventDefault();
    };
    this.plot.addEventListener("wheel", onWheel, { passive: false });
  }
}

/** Gives each stretch of a timeline buttons that lead to the others. @param {Element[]} stretches */
function linkStretches(stretches) {
  for (const from of stretches) {
    for (const to of stretches) {
      const button = find(from, ".stretches").appendChild(document.createElement("button"));
      button.textContent = find(to, ".plot").getAttribute("data-steps");
      button.setAttribute("aria-pressed", String(from === to));
      button.addEventListener("click", () => stretches.forEach((each) => each.toggleAttribute("hidden", each !== to)));
    }
  }
}

for (const timeline of document.querySelectorAll(".timeline")) {
  const stretches = [...timeline.querySelectorAll(".stretch")];
  for (const stretch of stretches) new Timeline(stretch);
  if (stretches.length > 1) linkStretches(stretches);
}
