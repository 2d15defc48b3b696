// The flame graph, callers above callees. Only the rows in its window are drawn.
/* exported FlameGraph */

/** @typedef {{branch: Branch, x: number, width: number}} Box */

const ROW_HEIGHT = 20;
const ROWS_MIN = 5;
const NARROWEST = 0.5;
/** An inverted graph is costly to grow, so it is laid out only this far past the window. */
const ROWS_AHEAD = 100;
/** A change of this share of the whole gets the strongest colour. */
const LARGE_CHANGE = 0.25;

class FlameGraph {
  /**
   * @param {string} id of its canvas, which those of its other parts start with
   * @param {Branch} root
   */
  constructor(id, root) {
    this.canvas = byId(id, HTMLCanvasElement);
    this.window = byId(`${id}-window`, HTMLElement);
    this.sheet = byId(`${id}-sheet`, HTMLElement);
    this.detail = byId(`${id}-detail`, HTMLElement);
    this.unzoom = byId(`${id}-unzoom`, HTMLButtonElement);
    this.unzoom.addEventListener("click", () => this.zoom(this.root));
    this.root = this.zoomed = this.chosen = root;
    /** @type {Branch | null} */
    this.hovered = null;
    /** @type {Uint8Array | null} by function */
    this.marked = null;
    /** @type {Box[][]} by depth */
    this.rows = [];

    this.window.addEventListener(
      "scroll",
      oncePerFrame(() => (this.root.plan.inverted ? this.layOut() : this.draw())),
    );
    this.canvas.addEventListener("pointermove", (event) => this.point(event));
    this.canvas.addEventListener("pointerleave", () => this.hover(null));
    this.canvas.addEventListener("click", (event) =>
      this.zoom(this.branchAt(event) ?? this.zoomed),
    );
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("focus", () => this.draw());
    this.canvas.addEventListener("blur", () => this.draw());
  }

  /**
   * Keeps the zoom, as far as the new tree has that place.
   * @param {Branch} root
   */
  show(root) {
    const turned = root.plan.inverted !== this.root.plan.inverted;
    this.zoomed = turned ? root : root.follow(this.zoomed);
    this.chosen = turned ? root : root.follow(this.chosen);
    this.root = root;
    this.hovered = null;
    if (turned) this.window.scrollTop = 0;
    this.layOut();
    this.unzoom.disabled = !this.zoomed.parent;
  }

  /** @param {Branch} branch */
  zoom(branch) {
    this.zoomed = branch;
    this.layOut();
    this.choose(branch);
    this.unzoom.disabled = !this.zoomed.parent;
  }

  /** @param {Branch} branch */
  choose(branch) {
    this.chosen = branch;
    this.layOut();
    const top = branch.depth * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.window;
    this.window.scrollTop = clamp(scrollTop, top + ROW_HEIGHT - clientHeight, top);
    this.draw();
  }

  layOut(mayRepeat = true) {
    const width = this.canvas.clientWidth;
    const scale = width / this.zoomed.size;
    const reached = Math.max((this.window.scrollTop + innerHeight) / ROW_HEIGHT, this.chosen.depth);
    const deepest = this.root.plan.inverted ? reached + ROWS_AHEAD : Infinity;
    /** @type {Box[][]} */
    const above = [];
    for (let branch = /** @type {Branch | null} */ (this.zoomed); branch; branch = branch.parent) {
      above.push([{ branch, x: 0, width }]);
    }
    this.rows = this.root.size ? above.reverse() : [];
    for (let row = this.rows.at(-1); row && this.rows.length < deepest;) {
      /** @type {Box[]} */
      const next = [];
      for (let { branch, x } of row) {
        for (const child of branch.children) {
          if (child.size * scale < NARROWEST) break;
          next.push({ branch: child, x, width: child.size * scale });
          x += child.size * scale;
        }
      }
      row = next.length ? next : undefined;
      if (row) this.rows.push(row);
    }
    this.sheet.style.height = `${Math.max(this.rows.length, ROWS_MIN) * ROW_HEIGHT}px`;
    // The window may have gained or lost its scroll bar.
    if (mayRepeat && this.canvas.clientWidth !== width) this.layOut(false);
    else this.draw();
  }

  /**
   * @param {Branch} branch
   * @returns {[colour: string, strength: number]}
   */
  colourOf(branch) {
    const { analysis } = branch.plan;
    if (branch.fn < 0) return ["none", 1];
    if (this.marked?.[branch.fn]) return ["match", 1];
    const fading = this.marked || branch.depth < this.zoomed.depth ? 0.4 : 1;
    // Slight differences keep neighbours of one colour apart.
    if (!analysis.base)
      return [
        analysis.capture.functions[branch.fn][2],
        fading * (1 - ((branch.fn * 7) % 5) * 0.05),
      ];

    const { before, after, isNoise } = analysis.change(branch.baseTotal, branch.total);
    const whole = analysis.change(this.root.baseTotal, this.root.total);
    const size = Math.abs(after - before) / Math.max(whole.before, whole.after);
    if (isNoise) return ["none", fading];
    return [
      after > before ? "slower" : "faster",
      fading * (0.3 + 0.7 * Math.min(size / LARGE_CHANGE, 1)),
    ];
  }

  draw() {
    const { scrollTop, clientHeight } = this.window;
    const context = prepareCanvas(this.canvas, clientHeight);
    const style = readStyle();
    context.font = `12px ${style("mono")}`;
    const letterWidth = context.measureText("m").width;
    const showsChoice = this.canvas.matches(":focus-visible");
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    for (const row of this.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2)) {
      for (const { branch, x, width } of row) {
        const y = branch.depth * ROW_HEIGHT - scrollTop;
        const [colour, strength] = this.colourOf(branch);
        context.beginPath();
        context.roundRect(x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1, width > 8 ? 3 : 0);
        context.globalAlpha = strength;
        context.fillStyle = style(colour);
        context.fill();
        context.globalAlpha = 1;
        if (branch === this.hovered || (showsChoice && branch === this.chosen)) {
          context.strokeStyle = style("ink");
          context.lineWidth = branch === this.hovered ? 1 : 2;
          context.stroke();
        }
        context.fillStyle = style("box-ink");
        this.drawLabel(context, branch, x + 5, y + ROW_HEIGHT / 2, width - 10, letterWidth);
      }
    }
    context.fillStyle = style("soft");
    context.font = `13px ${style("sans")}`;
    const isHeld = this.root.plan.analysis.view === "held";
    const nothing = isHeld ? "Nothing from here is still held." : "No samples here.";
    if (!this.rows.length) context.fillText(nothing, 4, ROW_HEIGHT);
    this.detail.replaceChildren(...(this.rows.length ? this.describe(this.chosen) : []));
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Branch} branch
   * @param {number} x
   * @param {number} y
   * @param {number} room
   * @param {number} letterWidth
   */
  drawLabel(context, branch, x, y, room, letterWidth) {
    const letters = Math.floor(room / letterWidth);
    if (letters < 3) return;
    const [name, place] = branch.plan.analysis.capture.functions[branch.fn] ?? ["all", null];
    const text = name.length > letters ? `${[...name].slice(0, letters - 1).join("")}…` : name;
    context.fillText(text, x, y, room);
    const file = place ? shortPath(place) : "";
    if (!file || name.length + file.length + 1 > letters) return;
    const used = context.measureText(`${text} `).width;
    context.globalAlpha = 0.62;
    if (used < room) context.fillText(file, x + used, y, room - used);
    context.globalAlpha = 1;
  }

  /** @param {Branch} branch */
  describe(branch) {
    const { analysis, inverted } = branch.plan;
    const { functions, recording } = analysis.capture;
    const [name, place] = functions[branch.fn] ?? ["all", null];
    const figures = [
      formatPercent(branch.total / this.root.total || 0),
      ...(analysis.view
        ? [`${formatBytes(branch.total)} ${analysis.view}`]
        : [
            formatTime(branch.total),
            plural(Math.round(branch.total / recording.meanPeriod), "sample"),
          ]),
    ];
    if (!inverted && branch.own) figures.push(`${formatPercent(branch.own / this.root.total)} own`);
    const lines = [make("div", "name", name), make("div", "", figures.join(" · "))];
    if (analysis.base) {
      const { before, after, isNoise } = analysis.change(branch.baseTotal, branch.total);
      const text = `${formatPercent(before)} of the time before, ${formatPercent(after)} after`;
      const kind = isNoise ? "place" : after > before ? "slower" : "faster";
      lines.push(make("div", kind, isNoise ? `${text}: within the noise` : text));
    }
    return place ? [...lines, make("div", "place", place)] : lines;
  }

  /** @param {MouseEvent} event */
  branchAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.window.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.branch ?? null;
  }

  /** @param {Branch | null} branch */
  hover(branch) {
    if (!branch) hideTooltip();
    if (branch === this.hovered) return;
    this.hovered = branch;
    this.canvas.style.cursor = branch ? "pointer" : "";
    this.draw();
  }

  /** @param {PointerEvent} event */
  point(event) {
    this.hover(this.branchAt(event));
    if (this.hovered) showTooltip(event, this.describe(this.hovered));
  }

  /**
   * Follows the widest branches down, or goes up.
   * @param {number} rows
   */
  descend(rows) {
    let branch = this.chosen;
    for (; rows < 0 && branch.parent; rows++) branch = branch.parent;
    for (; rows > 0; rows--) {
      const next =
        branch.depth < this.zoomed.depth
          ? this.rows[branch.depth + 1][0].branch
          : branch.children[0];
      if (!next) break;
      branch = next;
    }
    this.choose(branch);
  }

  /** @param {number} step */
  sidestep(step) {
    const row = this.rows[this.chosen.depth] ?? [];
    const box = row[row.findIndex(({ branch }) => branch === this.chosen) + step];
    if (box) this.choose(box.branch);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const page = Math.floor(this.window.clientHeight / ROW_HEIGHT);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowUp: () => this.descend(-1),
      ArrowDown: () => this.descend(1),
      PageUp: () => this.descend(-page),
      PageDown: () => this.descend(page),
      Home: () => this.descend(-Infinity),
      End: () => this.descend(Infinity),
      ArrowLeft: () => this.sidestep(-1),
      ArrowRight: () => this.sidestep(1),
      Enter: () => this.zoom(this.chosen),
      Escape: () => this.zoom(this.root),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
