// Draws the lanes, and lets the reader choose a range of time in them.
/* exported Timeline */

/** @typedef {{from: number, to: number}} Span */

const GUTTER = 112;
const AXIS_HEIGHT = 20;
const LANE_GAP = 5;
const GRIP = 5;
const AXIS_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

class Timeline {
  /**
   * @param {Capture} capture
   * @param {() => void} onRange
   */
  constructor(capture, onRange) {
    this.capture = capture;
    this.onRange = onRange;
    this.canvas = byId("timeline", HTMLCanvasElement);
    this.starts = placeInSlots(capture);
    /** @type {Span} */
    this.all = { from: 0, to: Math.max(capture.recording.length, capture.recording.period) };
    this.view = this.all;
    /** @type {Span | null} */
    this.range = null;
    /** @type {LaneChoices | null} */
    this.choices = null;
    /** @type {Columns} */
    this.columns = { start: 0, step: 1, count: 0 };
    /** @type {Lane[]} */
    this.lanes = [];
    /** @type {{x: number, move: (time: number) => Span, moved: boolean} | null} */
    this.drag = null;

    this.canvas.addEventListener("pointerdown", (event) => this.grab(event));
    this.canvas.addEventListener("pointermove", (event) => this.point(event));
    this.canvas.addEventListener("pointerup", (event) => this.release(event));
    this.canvas.addEventListener("pointercancel", () => (this.drag = null));
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("dblclick", () => this.magnify());
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get plotWidth() {
    return Math.max(this.canvas.clientWidth - GUTTER, 1);
  }

  /** @param {number} time */
  xOf(time) {
    return GUTTER + ((time - this.view.from) / (this.view.to - this.view.from)) * this.plotWidth;
  }

  /** @param {number} x */
  timeAt(x) {
    const share = clamp((x - GUTTER) / this.plotWidth, 0, 1);
    return this.view.from + share * (this.view.to - this.view.from);
  }

  /** @param {LaneChoices | null} choices */
  measure(choices = this.choices) {
    if (!choices) return;
    const { period, meanPeriod } = this.capture.recording;
    const { from, to } = this.view;
    // If the rate was lowered, ticks are irregular, so a column must span several.
    const least = meanPeriod > period ? 4 * meanPeriod : period;
    const step = Math.ceil(Math.max((to - from) / (this.plotWidth / 2.5), least) / period) * period;
    const start = Math.floor(from / step) * step;
    this.choices = choices;
    this.columns = { start, step, count: Math.ceil((to - start) / step) };
    this.lanes = measureLanes(this.capture, this.starts, choices, this.columns);
    this.draw();
  }

  /** @param {Span | null} range null for all that is in view */
  choose(range) {
    const fits = range && range.from >= this.view.from && range.to <= this.view.to;
    this.range = range ?? (this.view === this.all ? null : this.view);
    if (range && !fits) {
      this.view = this.all;
      this.measure();
    }
    this.draw();
    this.onRange();
  }

  magnify() {
    if (!this.range) return;
    this.view = this.range;
    this.measure();
    this.onRange();
  }

  showAll() {
    this.view = this.all;
    this.measure();
    this.choose(null);
  }

  /**
   * The range, moved along as far as the view lets it.
   * @param {Span} range
   * @param {number} distance
   */
  shifted({ from, to }, distance) {
    const step = clamp(distance, this.view.from - from, this.view.to - to);
    return { from: Math.max(from + step, this.view.from), to: Math.min(to + step, this.view.to) };
  }

  /**
   * What a drag from here would take hold of.
   * @param {number} x
   */
  partAt(x) {
    if (!this.range || this.range === this.view) return null;
    const [left, right] = [this.xOf(this.range.from), this.xOf(this.range.to)];
    if (Math.abs(x - right) <= GRIP && x > (left + right) / 2) return "end";
    if (Math.abs(x - left) <= GRIP) return "start";
    return x > left && x < right ? "middle" : null;
  }

  /** @param {PointerEvent} event */
  grab(event) {
    if (event.button) return;
    const range = this.range ?? this.view;
    const part = this.partAt(event.offsetX);
    const grabbed = this.timeAt(event.offsetX);
    const fixed = part === "start" ? range.to : part === "end" ? range.from : grabbed;
    const move = (/** @type {number} */ time) =>
      part === "middle"
        ? this.shifted(range, time - grabbed)
        : { from: Math.min(fixed, time), to: Math.max(fixed, time) };
    this.drag = { x: event.offsetX, move, moved: false };
    this.canvas.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  point(event) {
    if (this.drag) {
      this.drag.moved ||= Math.abs(event.offsetX - this.drag.x) >= 2;
      const range = this.drag.move(this.timeAt(event.offsetX));
      if (this.drag.moved && range.to > range.from) this.choose(range);
    } else {
      const part = this.partAt(event.offsetX);
      this.canvas.style.cursor = part === "middle" ? "grab" : part ? "ew-resize" : "";
    }
    if (this.drag || event.offsetX < GUTTER) hideTooltip();
    else showTooltip(event, this.describe(this.timeAt(event.offsetX)));
  }

  /** @param {PointerEvent} event */
  release(event) {
    if (this.drag && !this.drag.moved && !this.partAt(event.offsetX)) this.choose(null);
    this.drag = null;
    this.onRange();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { from, to } = this.view;
    const chosen = this.range === this.view ? null : this.range;
    const range = chosen ?? { from, to: from + (to - from) / 10 };
    const length = range.to - range.from;
    const stride = chosen ? length / 2 : 0;
    /** @type {(change: number) => Span} */
    const grown = (change) => ({
      from: Math.max(range.from - change, from),
      to: Math.min(range.to + change, to),
    });
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => this.choose(this.shifted(range, -stride)),
      ArrowRight: () => this.choose(this.shifted(range, stride)),
      Home: () => this.choose(this.shifted(range, -Infinity)),
      End: () => this.choose(this.shifted(range, Infinity)),
      ArrowUp: () => this.choose(grown(length / 2)),
      ArrowDown: () => this.choose(grown(length > this.capture.recording.period ? -length / 4 : 0)),
      Enter: () => this.magnify(),
      Escape: () => this.showAll(),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** @param {number} time */
  describe(time) {
    const { start, step, count } = this.columns;
    const column = clamp(Math.floor((time - start) / step), 0, count - 1);
    const clock = formatClock(this.capture.recording.start + time);
    const title = make(
      "div",
      "",
      make("b", "", clock),
      ` · ${time.toFixed(step < 1 ? 2 : 0)} s in`,
    );
    if (this.capture.gaps.some(([from, to]) => time > from && time < to)) {
      return [title, make("div", "place", "Not sampled")];
    }
    const lines = this.lanes.map(({ name, layers, format }) => {
      const value = layers.reduce((sum, { values }) => sum + values[column], 0);
      return make(
        "div",
        "",
        swatch(layers[0].colour),
        make("span", "place", `${name} `),
        format(value),
      );
    });
    const ends = this.chosenEnds()
      .filter((end) => Math.abs(this.xOf(end.time) - this.xOf(time)) <= GRIP)
      .slice(0, ENDS_SHOWN)
      .map(({ text, isClean }) => make("div", isClean ? "place" : "slower", text));
    const events = this.chosenEvents()
      .filter((event) => this.xOf(time) >= this.xOf(event.time) - GRIP)
      .filter((event) => this.xOf(time) <= this.xOf(event.time + event.length) + GRIP)
      .slice(0, ENDS_SHOWN)
      .map(({ text, kind }) => make("div", kind === "restart" ? "place" : "slower", text));
    return [title, ...lines, ...events, ...ends];
  }

  chosenEvents() {
    return this.capture.events.filter(({ process }) => this.choices?.processes[process]);
  }

  /**
   * Each event is a line through all lanes, with a bar along the top for as long as it lasted.
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} style
   * @param {number} height
   */
  drawEvents(context, style, height) {
    let labelledTo = 0;
    for (const { time, length, kind } of this.chosenEvents()) {
      const x = Math.round(this.xOf(time));
      context.fillStyle = style(kind === "restart" ? "soft" : "slower");
      context.fillRect(x, 0, 1, height);
      context.fillRect(x, 0, Math.max(this.xOf(time + length) - x, 4), 3);
      if (x < labelledTo) continue;
      context.fillText(kind, x + 4, 11);
      labelledTo = x + 8 + context.measureText(kind).width;
    }
  }

  chosenEnds() {
    return this.capture.ends.filter(({ process }) => this.choices?.processes[process]);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} style
   * @param {Lane} lane
   * @param {number} top
   */
  drawLimitAndEnds(context, style, { limit, least, most, height }, top) {
    context.globalAlpha = 1;
    for (const { time, isClean } of this.chosenEnds()) {
      context.fillStyle = style(isClean ? "soft" : "slower");
      const x = Math.min(Math.round(this.xOf(time)), GUTTER + this.plotWidth - 2);
      if (time <= this.view.to || this.view === this.all)
        context.fillRect(x, top, isClean ? 1 : 2, isClean ? height / 4 : height);
    }
    if (!limit) return;
    const isInView = limit <= most;
    const y = top + (isInView ? height - ((limit - least) * (height - 3)) / (most - least) : 0);
    context.fillStyle = style("slower");
    for (let x = GUTTER; isInView && x < GUTTER + this.plotWidth; x += 8)
      context.fillRect(x, y, 4, 1);
    context.fillText(`${isInView ? "" : "↑ "}limit ${formatBytes(limit)}`, GUTTER + 6, y + 10);
  }

  draw() {
    const height = this.lanes.reduce((sum, lane) => sum + lane.height + LANE_GAP, 0);
    const context = prepareCanvas(this.canvas, height + AXIS_HEIGHT);
    const style = readStyle();
    let top = 0;
    for (const lane of this.lanes) {
      context.font = `600 12px ${style("sans")}`;
      context.fillStyle = style("ink");
      context.fillText(lane.name, 0, top + 9, GUTTER - 6);
      context.font = `11px ${style("sans")}`;
      context.fillStyle = style("soft");
      context.fillText(lane.scale, 0, top + 24, GUTTER - 6);

      context.save();
      context.beginPath();
      context.roundRect(GUTTER, top, this.plotWidth, lane.height, 4);
      context.clip();
      context.fillStyle = style("wash");
      context.fill();
      this.drawLane(context, style, lane, top + lane.height);
      if (lane.isLine) this.drawLimitAndEnds(context, style, lane, top);
      context.restore();
      top += lane.height + LANE_GAP;
    }
    this.drawAxis(context, style, height);
    context.beginPath();
    context.rect(GUTTER, 0, this.plotWidth, height - LANE_GAP);
    context.clip();
    this.drawGaps(context, style, height);
    this.drawEvents(context, style, height - LANE_GAP);
    this.drawRange(context, style, height - LANE_GAP);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} style
   * @param {Lane} lane
   * @param {number} bottom
   */
  drawLane(context, style, lane, bottom) {
    const { start, step, count } = this.columns;
    const scale = (lane.height - (lane.isLine ? 3 : 0)) / (lane.most - lane.least);
    const edges = Float64Array.from({ length: count + 1 }, (_, at) =>
      Math.round(this.xOf(start + at * step)),
    );
    const stacked = new Float64Array(count);
    for (const { colour, values } of lane.layers) {
      context.fillStyle = style(colour);
      const area = new Path2D();
      const line = new Path2D();
      for (let at = 0; at < count; at++) {
        if (values[at] < 1e-9) continue;
        // Draw even the smallest value at least one pixel high.
        const height = Math.max((values[at] - lane.least) * scale, stacked[at] ? 0 : 1);
        stacked[at] += height;
        area.rect(edges[at], bottom - stacked[at], edges[at + 1] - edges[at], height);
        if (!values[at - 1]) line.moveTo(edges[at], bottom - height);
        line.lineTo(edges[at], bottom - height);
        line.lineTo(edges[at + 1], bottom - height);
      }
      if (lane.isLine) {
        context.strokeStyle = style(colour);
        context.lineWidth = 1.5;
        context.stroke(line);
        context.globalAlpha = 0.2;
      }
      context.fill(area);
    }
  }

  /**
   * A long recording is labelled by the clock, a short one by the seconds since its start.
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} style
   * @param {number} top
   */
  drawAxis(context, style, top) {
    const { start, length } = this.capture.recording;
    const least = ((this.view.to - this.view.from) / this.plotWidth) * 80;
    const small = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least)));
    const step = (least < 1 ? small : AXIS_STEPS).find((each) => each >= least) ?? least;
    const byClock = length >= 120 && step >= 1;
    const origin = byClock ? start - new Date(start * 1000).getTimezoneOffset() * 60 : 0;
    const first = Math.ceil((origin + this.view.from) / step) * step - origin;
    const decimals = clamp(-Math.floor(Math.log10(step)), 0, 9);
    context.fillStyle = style("soft");
    for (let time = first; time <= this.view.to; time += step) {
      const label = byClock
        ? formatClock(Math.round(start + time)).slice(0, step % 60 ? 8 : 5)
        : `${time.toFixed(decimals)} s`;
      const x = Math.round(this.xOf(time));
      const half = context.measureText(label).width / 2;
      context.fillRect(x, top - LANE_GAP, 1, 4);
      context.fillText(label, Math.min(x - half, GUTTER + this.plotWidth - 2 * half), top + 9);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} style
   * @param {number} height
   */
  drawGaps(context, style, height) {
    for (const [from, to] of this.capture.gaps) {
      const width = Math.max(this.xOf(to) - this.xOf(from), 1);
      context.fillStyle = style("none");
      context.fillRect(this.xOf(from), 0, width, height);
      context.fillStyle = style("ink");
      if (width > 90) context.fillText("not sampled", Math.max(this.xOf(from), GUTTER) + 8, 12);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} style
   * @param {number} height
   */
  drawRange(context, style, height) {
    if (!this.range || this.range === this.view) return;
    const [left, right] = [this.xOf(this.range.from), this.xOf(this.range.to)];
    context.fillStyle = style("card");
    context.globalAlpha = 0.6;
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, GUTTER + this.plotWidth, height);
    context.globalAlpha = 1;
    context.strokeStyle = style("accent");
    context.lineWidth = 2;
    context.strokeRect(left, 1, right - left, height - 2);
  }
}
