// A tree as rows of boxes that can be zoomed into. Only the rows in its window are drawn.
/* exported Icicle */

/**
 * @template T
 * @typedef {object} Twig
 * @property {T | null} parent
 * @property {T[]} children widest first
 * @property {number} depth
 * @property {number} size
 */

/**
 * @template T
 * @typedef {{branch: T, x: number, width: number}} Box
 */

/**
 * What the boxes stand for.
 * @template T
 * @typedef {object} Look
 * @property {(branch: T, graph: {root: T, zoomed: T}) => [colour: string, strength: number]} colourOf
 * @property {(branch: T) => [name: string, remark: string]} labelOf
 * @property {(branch: T, root: T) => HTMLElement[]} describe
 * @property {(root: T) => string} nothing what to say if the tree is empty
 * @property {(root: T) => boolean} isCostly whether its children are slow to build
 */

const ROW_HEIGHT = 20;
const ROWS_MIN = 5;
const NARROWEST = 0.5;
/** A tree that is slow to build is laid out only this many rows past the window. */
const ROWS_AHEAD = 100;

/** @template {Twig<T>} T */
class Icicle {
  /**
   * @param {string} id of its canvas, which those of its other parts start with
   * @param {T} root
   * @param {Look<T>} look
   */
  constructor(id, root, look) {
    this.look = look;
    this.canvas = byId(id, HTMLCanvasElement);
    this.window = byId(`${id}-window`, HTMLElement);
    this.sheet = byId(`${id}-sheet`, HTMLElement);
    this.detail = byId(`${id}-detail`, HTMLElement);
    this.unzoom = byId(`${id}-unzoom`, HTMLButtonElement);
    this.unzoom.addEventListener("click", () => this.zoom(this.root));
    this.root = this.zoomed = this.chosen = root;
    /** @type {T | null} */
    this.hovered = null;
    /** @type {Box<T>[][]} by depth */
    this.rows = [];

    this.window.addEventListener(
      "scroll",
      oncePerFrame(() => (this.look.isCostly(this.root) ? this.layOut() : this.draw())),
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

  /** Takes the keyboard, with the chosen box in view. */
  focus() {
    this.canvas.focus({ preventScroll: true });
    this.choose(this.chosen);
    this.window.scrollIntoView({ block: "nearest" });
  }

  /** @param {T} branch */
  zoom(branch) {
    this.zoomed = branch;
    this.layOut();
    this.choose(branch);
    this.unzoom.disabled = !this.zoomed.parent;
  }

  /** @param {T} branch */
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
    const deepest = this.look.isCostly(this.root) ? reached + ROWS_AHEAD : Infinity;
    /** @type {Box<T>[][]} */
    const above = [];
    for (let branch = /** @type {T | null} */ (this.zoomed); branch; branch = branch.parent) {
      above.push([{ branch, x: 0, width }]);
    }
    this.rows = this.root.size ? above.reverse() : [];
    for (let row = this.rows.at(-1); row && this.rows.length < deepest;) {
      /** @type {Box<T>[]} */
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
    // The window may have gained or lost its scroll bar, which the old canvas must not hold open.
    this.canvas.style.height = "0";
    if (mayRepeat && this.canvas.clientWidth !== width) this.layOut(false);
    else this.draw();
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
        const [colour, strength] = this.look.colourOf(branch, this);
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
    if (!this.rows.length) context.fillText(this.look.nothing(this.root), 4, ROW_HEIGHT);
    this.detail.replaceChildren(
      ...(this.rows.length ? this.look.describe(this.chosen, this.root) : []),
    );
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {T} branch
   * @param {number} x
   * @param {number} y
   * @param {number} room
   * @param {number} letterWidth
   */
  drawLabel(context, branch, x, y, room, letterWidth) {
    const letters = Math.floor(room / letterWidth);
    if (letters < 3) return;
    const [name, remark] = this.look.labelOf(branch);
    const text = name.length > letters ? `${[...name].slice(0, letters - 1).join("")}…` : name;
    context.fillText(text, x, y, room);
    if (!remark || name.length + remark.length + 1 > letters) return;
    const used = context.measureText(`${text} `).width;
    context.globalAlpha = 0.62;
    if (used < room) context.fillText(remark, x + used, y, room - used);
    context.globalAlpha = 1;
  }

  /** @param {MouseEvent} event */
  branchAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.window.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.branch ?? null;
  }

  /** @param {T | null} branch */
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
    if (this.hovered) showTooltip(event, this.look.describe(this.hovered, this.root));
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
    this.window.scrollIntoView({ block: "nearest" });
  }
}
