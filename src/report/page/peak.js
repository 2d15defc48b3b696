// The peak of memory in the chosen range, and the stacks that raised memory to it.
/* exported findPeak, PeakTable */

/** @typedef {{bytes: number, time: number, weights: Float64Array, raised: number}} Peak */

/** A range in which less than this share of all was raised is taken to lie on top of a spike. */
const RAISED_SHARE_MIN = 0.1;

/**
 * The sizes of one moment count together.
 * @param {Capture} capture
 * @param {Choices} choices
 */
function largestSize({ sizes }, { from, to, processes }) {
  const latest = new Float64Array(processes.length);
  let peak = { bytes: 0, time: 0 };
  for (let at = 0, sum = 0; at < sizes.time.length && sizes.time[at] < to; at++) {
    if (processes[sizes.process[at]]) {
      sum += sizes.bytes[at] - latest[sizes.process[at]];
      latest[sizes.process[at]] = sizes.bytes[at];
    }
    const next = sizes.time[at + 1] ?? Infinity;
    if (next > from && next > sizes.time[at] && sum > peak.bytes)
      peak = { bytes: sum, time: Math.max(sizes.time[at], from) };
  }
  return peak;
}

/**
 * What each stack had resident at `time`, of what it brought in from `since` on.
 * @param {Capture} capture
 * @param {Uint8Array} threads
 * @param {number} since
 * @param {number} time
 */
function weighPages(capture, threads, since, time) {
  const { pages, sizes } = capture;
  const isAlive = new Uint8Array(capture.processes.length);
  for (let at = 0; at < sizes.time.length && sizes.time[at] <= time; at++)
    isAlive[sizes.process[at]] = Number(sizes.bytes[at] > 0);
  const weights = new Float64Array(capture.stacks.size);
  pages.time.forEach((date, at) => {
    const thread = pages.thread[at];
    const counts = threads[thread] && isAlive[capture.threads[thread].process];
    if (counts && date <= time && date - pages.age[at] >= since)
      weights[pages.stack[at]] += pages.raised[at] - pages.released[at];
  });
  // A capture can begin with the release of pages that an earlier one raised.
  return weights.map((bytes) => Math.max(bytes, 0));
}

/**
 * @param {Capture} capture
 * @param {Choices} choices
 * @returns {Peak}
 */
function findPeak(capture, choices) {
  const { bytes, time } = largestSize(capture, choices);
  const [inRange, all] = [choices.from, -Infinity].map((since) => {
    const weights = weighPages(capture, choices.threads, since, time);
    return { weights, raised: weights.reduce((sum, weight) => sum + weight, 0) };
  });
  const { weights, raised } = inRange.raised >= RAISED_SHARE_MIN * all.raised ? inRange : all;
  // Samples are estimates, and their sum can pass the whole.
  const share = raised > bytes ? bytes / raised : 1;
  return { bytes, time, weights: weights.map((each) => each * share), raised: raised * share };
}

class PeakTable {
  /**
   * @param {Capture} capture
   * @param {(fn: number) => void} onPick
   */
  constructor(capture, onPick) {
    this.capture = capture;
    this.byFrame = new Float64Array(capture.frames.length);
    /** @type {Column} */
    const raised = {
      name: "Raised",
      help: "What the line brought into memory, and was still resident at the peak",
      value: (frame) => this.byFrame[frame],
      fill: (frame, cell) => cell.append(make("b", "", formatBytes(this.byFrame[frame]))),
    };
    this.table = new Table("peak-lines", [raised, lineColumn(capture, (at) => at)], 0, (frame) =>
      onPick(capture.frames[frame][0]),
    );
  }

  /**
   * @param {Peak} peak
   * @param {boolean} isOfRange
   */
  show({ bytes, time, weights, raised }, isOfRange) {
    this.byFrame.fill(0);
    this.capture.credited.forEach((frame, stack) => (this.byFrame[frame] += weights[stack]));
    const frames = [...this.byFrame.keys()].filter((frame) => this.byFrame[frame] > raised / 100);
    this.table.show(frames, -1);
    byId("peak-lines", HTMLElement).hidden = !frames.length;
    byId("peak-title", HTMLElement).textContent = bytes
      ? `Peak ${formatBytes(bytes)} at ${time.toFixed(1)} s${isOfRange ? ", in the range" : ""}`
      : "No size was recorded here";
    byId("peak-hint", HTMLElement).textContent = frames.length
      ? `These lines raised memory by ${formatBytes(raised)}`
      : "No line was seen to raise memory to it";
  }
}
