// The boxes of the flame graph, as a tree whose children are built on demand.
/* exported Branch */

/** A search gives up after this many boxes, since an inverted tree is slow to build. */
const VISITS_MAX = 200000;

class Branch {
  /**
   * @param {Analysis} analysis
   * @param {boolean} inverted
   * @param {boolean} byBaseline whose weights give the widths
   */
  static root(analysis, inverted, byBaseline) {
    const { now, base } = analysis;
    const root = new Branch({ analysis, inverted, byBaseline }, null, -1);
    root.total = now.whole;
    root.baseTotal = base?.whole ?? 0;
    root.own = now.own[0];
    if (!inverted) root.calls.push(0);
    for (let call = 1; inverted && call < now.own.length; call++) {
      if (now.own[call] || base?.own[call]) root.calls.push(call);
    }
    root.leaves = root.calls;
    return root;
  }

  /**
   * @param {{analysis: Analysis, inverted: boolean, byBaseline: boolean}} plan
   * @param {Branch | null} parent
   * @param {number} fn -1 for the root
   */
  constructor(plan, parent, fn) {
    this.plan = plan;
    this.parent = parent;
    this.fn = fn;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = this.baseTotal = this.own = 0;
    /**
     * Upright, its one call. Inverted, the calls that come next on the way out from each leaf.
     * @type {number[]}
     */
    this.calls = [];
    /** @type {number[]} */
    this.leaves = [];
    /** @type {Branch[] | null} */
    this.grown = null;
  }

  get size() {
    return this.plan.byBaseline ? this.baseTotal : this.total;
  }

  /** @returns {Branch[]} widest first */
  get children() {
    return (this.grown ??= (this.plan.inverted ? this.callers() : this.callees())
      .filter((child) => child.size > 0)
      .sort((a, b) => b.size - a.size || a.fn - b.fn));
  }

  callees() {
    const { now, base, calls } = this.plan.analysis;
    const { keys, firstChild, nextSibling } = calls.tree;
    const children = [];
    for (let call = firstChild[this.calls[0]]; call; call = nextSibling[call]) {
      const child = new Branch(this.plan, this, keys[call]);
      child.calls.push(call);
      child.total = now.total[call];
      child.own = now.own[call];
      child.baseTotal = base?.total[call] ?? 0;
      children.push(child);
    }
    return children;
  }

  callers() {
    const { now, base, calls } = this.plan.analysis;
    const { keys, parents } = calls.tree;
    /** @type {Map<number, Branch>} */
    const children = new Map();
    this.calls.forEach((call, at) => {
      if (!call) return;
      const leaf = this.leaves[at];
      let child = children.get(keys[call]);
      if (!child) children.set(keys[call], (child = new Branch(this.plan, this, keys[call])));
      child.calls.push(parents[call]);
      child.leaves.push(leaf);
      child.total += now.own[leaf];
      child.baseTotal += base?.own[leaf] ?? 0;
    });
    this.calls = this.leaves = [];
    return [...children.values()];
  }

  /** The functions from the root down to it. */
  get path() {
    const path = [];
    for (let at = /** @type {Branch} */ (this); at.parent; at = at.parent) path.push(at.fn);
    return path.reverse();
  }

  /**
   * The widest branch under this one that is wanted, looking only through those that may be passed.
   * @param {(fn: number) => boolean} isWanted
   * @param {(fn: number) => boolean} mayPass
   */
  widest(isWanted, mayPass) {
    /** @type {Branch | null} */
    let best = null;
    const waiting = this.children.toReversed();
    for (let visits = 0, next; visits < VISITS_MAX && (next = waiting.pop()); visits++) {
      if (best && next.size <= best.size) continue;
      if (isWanted(next.fn)) best = next;
      else if (mayPass(next.fn))
        for (const child of next.children.toReversed()) waiting.push(child);
    }
    return best;
  }

  /**
   * The branch under this root that has that path, or the nearest. Native frames may have been
   * switched on or off since the path was taken.
   * @param {number[]} path
   */
  follow(path) {
    const { isNative, showsNative } = this.plan.analysis.calls;
    /** @type {Branch} */
    let branch = this;
    for (const fn of path.filter((each) => showsNative || !isNative[each])) {
      const child =
        branch.children.find((each) => each.fn === fn) ??
        branch.widest(
          (each) => each === fn,
          (each) => Boolean(isNative[each]),
        );
      if (!child) break;
      branch = child;
    }
    return branch;
  }
}
