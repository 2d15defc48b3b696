// What the timeline shows: the samples and resident sizes, in columns of equal length.
/* exported placeInSlots, measureLanes */

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {number} height in pixels
 * @property {{colour: string, values: Float64Array}[]} layers stacked, lowest first
 * @property {number} least
 * @property {number} most
 * @property {string} scale
 * @property {(value: number) => string} format
 * @property {boolean} [isLine]
 * @property {number} [limit] a value to mark with a line, or 0
 *
 * @typedef {{start: number, step: number, count: number}} Columns
 *
 * @typedef {object} LaneChoices
 * @property {Calls} calls
 * @property {Mode} mode
 * @property {Uint8Array} threads
 * @property {Uint8Array} processes
 * @property {Uint8Array | null} marked by function
 */

/** @type {Origin[]} */
const ORIGINS = ["user", "library", "standard", "native", "none"];
/** Beyond this many, the processes that ran least share one lane. */
const PROCESS_LANES_MAX = 16;
/** Waiting for a CPU gets a lane once it reaches this share of one thread. */
const CPU_WAIT_MIN = 0.2;

/**
 * A tick comes at a random moment of its period. Moved to the period's start, the samples of a busy
 * thread fill time evenly. One that slipped into the next period is put back.
 * @param {Capture} capture
 */
function placeInSlots({ samples, threads, recording: { period } }) {
  const starts = new Float64Array(samples.time.length);
  const limits = new Float64Array(threads.length).fill(Infinity);
  for (let at = starts.length - 1; at >= 0; at--) {
    const thread = samples.thread[at];
    const slot = Math.floor(samples.time[at] / period) * period;
    limits[thread] = starts[at] = Math.max(
      Math.min(slot, limits[thread] - samples.weight[at]),
      slot - period,
    );
  }
  return starts;
}

/**
 * Adds to each column the share of it that a stretch covers.
 * @param {Float64Array} values
 * @param {number} from in columns
 * @param {number} to
 * @param {number} height
 */
function cover(values, from, to, height = 1) {
  const end = Math.min(to, values.length);
  for (let at = Math.max(from, 0); at < end; at = Math.floor(at) + 1) {
    values[Math.floor(at)] += (Math.min(end, Math.floor(at) + 1) - at) * height;
  }
}

/**
 * The most that the chosen processes had together, in each column.
 * @param {Capture} capture
 * @param {Uint8Array} processes
 * @param {Columns} columns
 */
function residentSizes({ sizes }, processes, { start, step, count }) {
  const values = new Float64Array(count);
  const latest = new Float64Array(processes.length);
  for (let column = 0, at = 0, sum = 0; column < count; column++) {
    values[column] = sum;
    for (; at < sizes.time.length && sizes.time[at] < start + (column + 1) * step; at++) {
      if (!processes[sizes.process[at]]) continue;
      sum += sizes.bytes[at] - latest[sizes.process[at]];
      latest[sizes.process[at]] = sizes.bytes[at];
      // The sizes of one moment count together.
      if (sizes.time[at + 1] !== sizes.time[at] || !processes[sizes.process[at + 1]])
        values[column] = sizes.time[at] < start ? sum : Math.max(values[column], sum);
    }
  }
  return values;
}

/**
 * The latest limit of any of the chosen processes, or 0.
 * @param {Capture} capture
 * @param {Uint8Array} processes
 */
function limitOf({ sizes }, processes) {
  return sizes.limit.reduce(
    (last, limit, at) => (processes[sizes.process[at]] && limit) || last,
    0,
  );
}

/** @param {Float64Array} values */
function peakOf(values) {
  return values.reduce((most, value) => Math.max(most, value), 0);
}

/**
 * A lane whose values are numbers of threads.
 * @param {string} name
 * @param {number} height
 * @param {Lane["layers"]} layers
 * @param {{magnifies?: boolean, limit?: number}} scaling magnified, any peak fills the lane
 * @returns {Lane}
 */
function threadLane(name, height, layers, { magnifies = false, limit = Infinity } = {}) {
  const sums = layers[0].values.map((_, at) =>
    layers.reduce((sum, { values }) => sum + values[at], 0),
  );
  const peak = peakOf(sums);
  const most = magnifies ? peak || 1 : clamp(Math.ceil(peak - 0.15), 1, limit);
  const scale = peak ? `0 – ${(most * 100).toFixed(most < 0.1 ? 1 : 0)}%` : "none seen";
  return { name, height, layers, least: 0, most, scale, format: formatPercent };
}

/**
 * @param {Float64Array} values
 * @param {number} limit of the cgroup, or 0
 * @returns {Lane}
 */
function residentLane(values, limit) {
  const most = peakOf(values);
  const lowest = values.reduce((least, value) => (value ? Math.min(least, value) : least), most);
  const [low, high] = [formatBytes(lowest), formatBytes(most)];
  const lowNumber = low.endsWith(high.slice(-3)) ? low.slice(0, -4) : low;
  return {
    name: "Resident size",
    height: limit ? 58 : 38,
    limit,
    layers: [{ colour: "resident", values }],
    // Keep a change of a few pages from looking like growth.
    least: lowest - Math.max(most - lowest, most / 20) / 5,
    // A limit that is far off would flatten the line.
    most: Math.max(most, lowest + most / 20, limit < 4 * most ? limit : 0) || 1,
    scale: !most ? "unknown" : low === high ? high : `${lowNumber} – ${high}`,
    format: (bytes) => (bytes ? formatBytes(bytes) : "unknown"),
    isLine: true,
  };
}

/**
 * Lanes for the processes, busiest first, and the lane of each. None if there is only one.
 * @param {Capture} capture
 * @param {LaneChoices} choices
 * @param {Columns} columns
 */
function planProcessLanes({ samples, threads, processes }, choices, { count }) {
  const byThread = gather(samples.cpuTime, samples.thread, threads.length, 0);
  /** @type {Map<number, number>} by pid, since exec makes a new process of the same one */
  const cpuTimes = new Map();
  processes.forEach(({ pid }, at) => choices.processes[at] && cpuTimes.set(pid, 0));
  threads.forEach(({ process }, at) => {
    const { pid } = processes[process];
    if (choices.threads[at]) cpuTimes.set(pid, (cpuTimes.get(pid) ?? 0) + byThread[at]);
  });
  const pids =
    cpuTimes.size < 2 ? [] : [...cpuTimes].sort((a, b) => b[1] - a[1]).map(([pid]) => pid);
  const others = pids.length > PROCESS_LANES_MAX ? pids.length - PROCESS_LANES_MAX + 1 : 0;
  const lanes = pids.slice(0, PROCESS_LANES_MAX).map((pid, at) => ({
    name: others && at === PROCESS_LANES_MAX - 1 ? `${others} others` : `Process ${pid}`,
    layers: ORIGINS.map((colour) => ({ colour, values: new Float64Array(count) })),
  }));
  const byPid = new Map(pids.map((pid, at) => [pid, lanes[Math.min(at, lanes.length - 1)]]));
  return { lanes, ofThread: threads.map(({ process }) => byPid.get(processes[process].pid)) };
}

/**
 * The kernel's figure is of all threads together.
 * @param {Capture} capture
 * @param {Columns} columns
 */
function cpuWaits({ intervals: { time, length, cpuWait } }, { start, step, count }) {
  const values = new Float64Array(count);
  time.forEach((from, at) =>
    cover(
      values,
      (from - start) / step,
      (from + length[at] - start) / step,
      cpuWait[at] / length[at],
    ),
  );
  return values;
}

/**
 * @param {Capture} capture
 * @param {Float64Array} starts from placeInSlots
 * @param {LaneChoices} choices
 * @param {Columns} columns
 * @returns {Lane[]}
 */
function measureLanes(capture, starts, choices, columns) {
  const { calls, mode, threads, processes, marked } = choices;
  const { weight, stack, thread, state, cpuTime } = capture.samples;
  const column = () => new Float64Array(columns.count);
  const running = ORIGINS.map(column);
  const [holding, waiting, collecting, matching] = [column(), column(), column(), column()];
  const layerOf = capture.frames.map(([fn]) => ORIGINS.indexOf(capture.functions[fn][2]));
  const matches = marked && calls.tree.under(marked);
  const byProcess = planProcessLanes(capture, choices, columns);

  for (let at = 0; at < starts.length; at++) {
    const from = (starts[at] - columns.start) / columns.step;
    const to = from + weight[at] / columns.step;
    // A thread has at most one CPU, so more CPU time than weight was used before the sample.
    const length = Math.max(weight[at], cpuTime[at]);
    const since = to - length / columns.step;
    if (to <= 0 || since >= columns.count || !threads[thread[at]]) continue;
    const layer = layerOf[calls.pythonFrame[stack[at]]] ?? ORIGINS.length - 1;
    const own = byProcess.ofThread[thread[at]];
    if (cpuTime[at]) cover(running[layer], since, to, cpuTime[at] / length);
    if (cpuTime[at] && own) cover(own.layers[layer].values, since, to, cpuTime[at] / length);
    if (state[at] & STATE.holdsGil) cover(holding, from, to);
    if (state[at] & STATE.awaitsGil) cover(waiting, from, to);
    if (state[at] & STATE.collecting) cover(collecting, from, to);
    if (matches?.[calls.ofStack[stack[at]]])
      cover(matching, since, to, weightIn(capture.samples, at, mode) / length);
  }

  // Threads are read one after another, so a GIL that changes hands can be seen twice.
  const gils = processes.reduce((sum, chosen) => sum + chosen, 0);
  const activity = running.map((values, at) => ({ colour: ORIGINS[at], values }));
  const lanes = [
    threadLane(capture.mode === "gil" ? "Running, with GIL" : "Running", 58, activity),
    threadLane("GIL held", 32, [{ colour: "gil", values: holding }], { limit: gils }),
    threadLane("Collections", 32, [{ colour: "collection", values: collecting }], {
      magnifies: true,
    }),
    residentLane(residentSizes(capture, processes, columns), limitOf(capture, processes)),
  ];
  // Other modes do not sample the threads that wait.
  if (capture.mode === "wall") {
    lanes.splice(2, 0, threadLane("GIL awaited", 32, [{ colour: "waiting", values: waiting }]));
  }
  const waits = cpuWaits(capture, columns);
  if (!threads.includes(0) && peakOf(waits) >= CPU_WAIT_MIN)
    lanes.splice(1, 0, threadLane("CPU awaited", 32, [{ colour: "waiting", values: waits }]));
  lanes.splice(1, 0, ...byProcess.lanes.map(({ name, layers }) => threadLane(name, 28, layers)));
  if (matches)
    lanes.push(
      threadLane("Matches", 32, [{ colour: "match", values: matching }], { magnifies: true }),
    );
  return lanes;
}
