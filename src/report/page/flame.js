// The flame graph, callers above callees.
/* exported FlameGraph */

/** A change of this share of the whole gets the strongest colour. */
const LARGE_CHANGE = 0.25;
/** In pixels. The graph zooms in until a match is this wide. */
const MATCH_WIDTH_MIN = 8;

class FlameLook {
  /** @type {Uint8Array | null} by function */
  marked = null;

  /**
   * @param {Branch} branch
   * @param {{root: Branch, zoomed: Branch}} graph
   * @returns {[colour: string, strength: number]}
   */
  colourOf(branch, { root, zoomed }) {
    const { analysis } = branch.plan;
    if (branch.fn < 0) return ["none", 1];
    if (this.marked?.[branch.fn]) return ["match", 1];
    const fading = this.marked || branch.depth < zoomed.depth ? 0.4 : 1;
    // Slight differences keep neighbours of one colour apart.
    if (!analysis.base)
      return [
        analysis.capture.functions[branch.fn][2],
        fading * (1 - ((branch.fn * 7) % 5) * 0.05),
      ];

    const { before, after, isNoise } = analysis.change(branch.baseTotal, branch.total);
    const whole = analysis.change(root.baseTotal, root.total);
    const size = Math.abs(after - before) / Math.max(whole.before, whole.after);
    if (isNoise) return ["none", fading];
    return [
      after > before ? "slower" : "faster",
      fading * (0.3 + 0.7 * Math.min(size / LARGE_CHANGE, 1)),
    ];
  }

  /**
   * @param {Branch} branch
   * @returns {[name: string, remark: string]}
   */
  labelOf(branch) {
    const [name, place] = branch.plan.analysis.capture.functions[branch.fn] ?? ["all", null];
    return [name, place ? shortPath(place) : ""];
  }

  /**
   * @param {Branch} branch
   * @param {Branch} root
   */
  describe(branch, root) {
    const { analysis, inverted } = branch.plan;
    const { functions, recording } = analysis.capture;
    const [name, place] = functions[branch.fn] ?? ["all", null];
    const amounts = [
      formatPercent(branch.total / root.total || 0),
      ...(analysis.view
        ? [
            `${formatBytes(branch.total)} ${analysis.view === "peak" ? "at the peak" : analysis.view}`,
          ]
        : [
            formatTime(branch.total),
            plural(Math.round(branch.total / recording.meanPeriod), "sample"),
          ]),
    ];
    if (!inverted && branch.own) amounts.push(`${formatPercent(branch.own / root.total)} own`);
    const lines = [make("div", "name", name), make("div", "", amounts.join(" · "))];
    if (analysis.base) {
      const { before, after, isNoise } = analysis.change(branch.baseTotal, branch.total);
      const text = analysis.capture.baseline?.comparesTotals
        ? `${formatTime(before)} before, ${formatTime(after)} after`
        : `${formatPercent(before)} of the time before, ${formatPercent(after)} after`;
      const kind = isNoise ? "place" : after > before ? "slower" : "faster";
      lines.push(make("div", kind, isNoise ? `${text}: within the noise` : text));
    }
    return place ? [...lines, make("div", "place", place)] : lines;
  }

  /** @param {Branch} root */
  nothing(root) {
    const { view } = root.plan.analysis;
    if (view === "peak") return "No line was seen to raise memory here.";
    return view === "held" ? "Nothing from here is still held." : "No samples here.";
  }

  /** @param {Branch} root */
  isCostly(root) {
    return root.plan.inverted;
  }
}

/** @extends {Icicle<Branch>} */
class FlameGraph extends Icicle {
  /**
   * @param {string} id
   * @param {Branch} root
   * @param {() => void} onZoom
   */
  constructor(id, root, onZoom) {
    const look = new FlameLook();
    super(id, root, look);
    this.look = look;
    this.onZoom = onZoom;
    /** @type {number[]} the zoom that was asked for, even while the tree lacks that place */
    this.path = [];
  }

  /** @param {Branch} branch */
  zoom(branch) {
    this.path = branch.path;
    super.zoom(branch);
    this.onZoom();
  }

  /**
   * Keeps the zoom, as far as the new tree has that place.
   * @param {Branch} root
   */
  show(root) {
    const flipped = root.plan.inverted !== this.root.plan.inverted;
    this.zoomed = root.follow(this.path);
    this.chosen = flipped ? this.zoomed : root.follow(this.chosen.path);
    this.root = root;
    this.hovered = null;
    if (flipped) this.window.scrollTop = 0;
    this.layOut();
    this.unzoom.disabled = !this.zoomed.parent;
  }

  /** Chooses the widest marked box, and zooms as far as it takes to show it, until the next change. */
  revealMatch() {
    const { marked } = this.look;
    const isMarked = (/** @type {number} */ fn) => Boolean(marked?.[fn]);
    if (!marked?.includes(1)) return;
    const inZoom = isMarked(this.zoomed.fn)
      ? this.zoomed
      : this.zoomed.widest(isMarked, () => true);
    const match = inZoom ?? this.root.widest(isMarked, () => true);
    if (!match) return;
    const widest = inZoom ? this.zoomed : this.root;
    const most = (match.size * this.canvas.clientWidth) / MATCH_WIDTH_MIN;
    let zoomed = match;
    while (zoomed !== widest && zoomed.parent && zoomed.parent.size <= most) zoomed = zoomed.parent;
    this.zoomed = zoomed;
    this.unzoom.disabled = !zoomed.parent;
    this.choose(match);
  }
}
