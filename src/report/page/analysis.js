// Sums the samples that the reader has chosen. Nothing here recurses: stacks can be very deep.
/* exported Tree, Calls, Analysis, weightIn, gather */

/**
 * @typedef {object} Choices
 * @property {number} from
 * @property {number} to
 * @property {Mode} mode
 * @property {Uint8Array} threads 1 for each that counts
 * @property {Uint8Array} processes likewise
 * @property {Uint8Array} baseThreads likewise, of the baseline
 *
 * @typedef {{before: number, after: number, isNoise: boolean}} Change in seconds, or seconds a second
 */

/** A change within this many standard deviations is noise, as in analysis/baseline.c. */
const NOISE_DEVIATIONS = 3;

/** Node 0 is the root, and parents come before their children. */
class Tree {
  /**
   * @param {Int32Array} parents
   * @param {Int32Array} keys
   */
  constructor(parents, keys) {
    this.parents = parents;
    this.keys = keys;
    this.size = parents.length;
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = this.size - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[parents[node]];
      this.firstChild[parents[node]] = node;
    }
  }

  /** @param {Float64Array} own by node */
  totals(own) {
    const totals = own.slice();
    for (let node = this.size - 1; node > 0; node--) totals[this.parents[node]] += totals[node];
    return totals;
  }

  /**
   * A key that recurs on one path counts once.
   * @param {Float64Array} totals by node
   * @param {number} keyCount
   */
  totalsByKey(totals, keyCount) {
    const { parents, keys, firstChild, nextSibling } = this;
    const sums = new Float64Array(keyCount);
    const open = new Int32Array(keyCount);
    for (let node = firstChild[0]; node;) {
      if (!open[keys[node]]++) sums[keys[node]] += totals[node];
      let next = totals[node] ? firstChild[node] : 0;
      for (; node && !next; node = parents[node]) {
        open[keys[node]]--;
        next = nextSibling[node];
      }
      node = next;
    }
    return sums;
  }

  /**
   * 1 for each node that has a marked key, or is under one that has.
   * @param {Uint8Array} marked by key
   */
  under(marked) {
    const result = new Uint8Array(this.size);
    for (let node = 1; node < this.size; node++) {
      result[node] = result[this.parents[node]] | marked[this.keys[node]];
    }
    return result;
  }
}

/** The call tree: the stacks, with the lines of each function merged. */
class Calls {
  /**
   * @param {Capture} capture
   * @param {boolean} showsNative
   */
  constructor({ stacks, frames, functions }, showsNative) {
    const parents = new Int32Array(stacks.size);
    const keys = new Int32Array(stacks.size);
    const slots = new Int32Array(2 << Math.ceil(Math.log2(stacks.size)));
    const mask = slots.length - 1;
    let count = 1;
    /** By function, 1 for those that the switch for native frames hides. */
    this.isNative = Uint8Array.from(functions, ([name, , origin]) =>
      Number(origin === "native" || name === "[unwind gap]"),
    );
    this.showsNative = showsNative;
    this.shownFrames = Uint8Array.from(frames, ([fn]) => Number(showsNative || !this.isNative[fn]));
    this.ofStack = new Int32Array(stacks.size);
    /** The innermost frame that is shown, or -1. */
    this.topFrame = new Int32Array(stacks.size).fill(-1);
    /** The innermost Python frame or collection, or else the innermost frame that is shown. */
    this.pythonFrame = new Int32Array(stacks.size).fill(-1);
    const isPython = Uint8Array.from(frames, ([fn]) =>
      Number(
        !["native", "none"].includes(functions[fn][2]) ||
          functions[fn][0] === "[garbage collection]",
      ),
    );
    this.isPython = isPython;

    for (let stack = 1; stack < stacks.size; stack++) {
      const frame = stacks.keys[stack];
      const parent = this.ofStack[stacks.parents[stack]];
      const outer = this.pythonFrame[stacks.parents[stack]];
      const takesOver = isPython[frame] || (this.shownFrames[frame] && !isPython[outer]);
      this.pythonFrame[stack] = takesOver ? frame : outer;
      if (!this.shownFrames[frame]) {
        this.ofStack[stack] = parent;
        this.topFrame[stack] = this.topFrame[stacks.parents[stack]];
        continue;
      }
      const fn = frames[frame][0];
      const hash = Math.imul(Math.imul(parent, 0x9e3779b1) + fn, 0x85ebca6b);
      let slot = (hash ^ (hash >>> 15)) & mask;
      while (slots[slot] && (parents[slots[slot]] !== parent || keys[slots[slot]] !== fn)) {
        slot = (slot + 1) & mask;
      }
      if (!slots[slot]) {
        parents[count] = parent;
        keys[count] = fn;
        slots[slot] = count++;
      }
      this.ofStack[stack] = slots[slot];
      this.topFrame[stack] = frame;
    }
    this.tree = new Tree(parents.subarray(0, count), keys.subarray(0, count));
  }
}

/**
 * The time that a sample counts for, as ms_weight_in gives it.
 * @param {Capture["samples"]} samples
 * @param {number} at
 * @param {Mode} mode
 */
function weightIn({ weight, state, cpuTime }, at, mode) {
  if (mode === "cpu") return cpuTime[at];
  const wanted =
    mode === "gil" ? STATE.attached : STATE.inCallback | STATE.collecting | STATE.holdsGil;
  return mode === "wall" || state[at] & wanted ? weight[at] : 0;
}

/**
 * The weight of each stack. A heavy sample counts by those of its ticks that are in the range.
 * @param {Capture} capture
 * @param {Choices} choices
 */
function weighStacks({ samples, stacks, recording }, { from, to, mode, threads }) {
  const { time, weight, stack, thread } = samples;
  const period = recording.period;
  const weights = new Float64Array(stacks.size);
  for (let at = 0; at < time.length; at++) {
    if (time[at] >= to || !threads[thread[at]]) continue;
    const skipped = Math.max(0, Math.ceil((from - time[at]) / period) * period);
    const inRange = Math.min(weight[at], Math.ceil((to - time[at]) / period) * period) - skipped;
    const share = weight[at] ? (inRange > 1e-9 ? inRange / weight[at] : 0) : Number(!skipped);
    weights[stack[at]] += weightIn(samples, at, mode) * share;
  }
  return weights;
}

/**
 * @param {Capture} capture
 * @param {Choices} choices
 */
function weighBaseline({ baseTallies: { stack, thread, weight }, stacks }, { baseThreads }) {
  const weights = new Float64Array(stacks.size);
  weight.forEach((each, at) => (weights[stack[at]] += each * baseThreads[thread[at]]));
  return weights;
}

/**
 * The bytes that each stack allocated in the range, or that it still holds of those.
 * @param {Capture} capture
 * @param {Choices} choices
 * @param {MemoryView} view
 */
function weighBlocks(capture, choices, view) {
  if (view === "peak") return findPeak(capture, choices).weights;
  const { slices, stacks } = capture;
  const { from, to, threads } = choices;
  const { time, stack, thread } = slices;
  const weights = new Float64Array(stacks.size);
  slices[view].forEach((bytes, at) => {
    if (time[at] >= from && time[at] < to && threads[thread[at]]) weights[stack[at]] += bytes;
  });
  return weights;
}

/**
 * Adds up values by the index that each has in `indexes`, leaving out those with none.
 * @param {Float64Array} values
 * @param {Int32Array} indexes
 * @param {number} size
 * @param {number} first
 */
function gather(values, indexes, size, first) {
  const sums = new Float64Array(size);
  for (let at = first; at < values.length; at++) {
    if (values[at] && indexes[at] >= 0) sums[indexes[at]] += values[at];
  }
  return sums;
}

/** Weights by call and by function. */
class Sums {
  /**
   * @param {Capture} capture
   * @param {Calls} calls
   * @param {Float64Array} byStack
   */
  constructor({ functions, frames, credited }, { tree, ofStack, shownFrames }, byStack) {
    // A stack of native frames alone is left out with them, as by --no-native.
    this.own = gather(byStack, ofStack, tree.size, 0).fill(0, 0, 1);
    this.lineCredit = gather(byStack, credited, frames.length, 1).map(
      (weight, frame) => weight * shownFrames[frame],
    );
    const functionOf = Int32Array.from(frames, ([fn]) => fn);
    this.functionCredit = gather(this.lineCredit, functionOf, functions.length, 0);
    this.total = tree.totals(this.own);
    this.functionOwn = gather(this.own, tree.keys, functions.length, 1);
    this.functionTotal = tree.totalsByKey(this.total, functions.length);
    this.whole = this.total[0];
  }
}

class Analysis {
  /**
   * @param {Capture} capture
   * @param {Calls} calls
   * @param {Choices} choices
   * @param {MemoryView} [view] without one, it is of time
   */
  constructor(capture, calls, choices, view) {
    const { stacks, frames, recording, gaps } = capture;
    const byStack = view ? weighBlocks(capture, choices, view) : weighStacks(capture, choices);
    this.view = view;
    this.capture = capture;
    this.calls = calls;
    this.now = new Sums(capture, calls, byStack);
    this.base = capture.baseline && new Sums(capture, calls, weighBaseline(capture, choices));
    // A Python line owns the native code that it calls, or it would never be hot.
    this.hotLines = gather(byStack, calls.pythonFrame, frames.length, 1);
    this.lineOwn = gather(byStack, calls.topFrame, frames.length, 1).map((own, frame) =>
      calls.isPython[frame] ? this.hotLines[frame] : own,
    );
    this.lineTotal = stacks.totalsByKey(stacks.totals(byStack), frames.length);

    /** @type {(from: number, to: number) => number} */
    const sampled = (from, to) =>
      gaps.reduce(
        (rest, gap) => rest - Math.max(0, Math.min(to, gap[1]) - Math.max(from, gap[0])),
        to - from,
      );
    const range = sampled(Math.max(choices.from, 0), Math.min(choices.to, recording.length));
    this.observed = (recording.observed * range) / sampled(0, recording.length) || 0;
  }

  /**
   * @param {number} before a weight in the baseline
   * @param {number} after
   * @returns {Change}
   */
  change(before, after) {
    const now = this.capture.recording;
    const base = this.capture.baseline?.recording ?? now;
    const [baseUnit, unit] = this.capture.baseline?.comparesTotals
      ? [1, 1]
      : [base.observed, Math.max(this.observed, now.period)];
    const variance =
      (before * base.meanPeriod) / baseUnit ** 2 + (after * now.meanPeriod) / unit ** 2;
    before /= baseUnit;
    after /= unit;
    return {
      before,
      after,
      isNoise: Math.abs(after - before) <= NOISE_DEVIATIONS * Math.sqrt(variance),
    };
  }

  /**
   * The share of the weight that has a marked function on its stack.
   * @param {Uint8Array} marked
   */
  shareUnder(marked) {
    const under = this.calls.tree.under(marked);
    const weight = this.now.own.reduce((sum, own, call) => sum + own * under[call], 0);
    return weight / this.now.whole || 0;
  }
}
