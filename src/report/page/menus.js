// The Process and Thread menus. Each lists what the other allows, with its share in the chosen mode.
/* exported Menus */

const LISTED_MAX = 1000;

/**
 * A thread's two entries. A comparison goes by names, since ids differ between its recordings.
 * @typedef {{process: string, thread: string}} Entries
 */

class Menus {
  /** @param {Capture} capture */
  constructor(capture) {
    const { threads, processes, baseline } = capture;
    this.capture = capture;
    this.process = "";
    this.thread = "";
    this.processKeys = processes.map(({ role }, at) => (baseline ? role : String(at)));
    /** @type {Entries[]} */
    this.entries = threads.map(({ process, name }, at) => ({
      process: this.processKeys[process],
      thread: baseline ? name : String(at),
    }));
    /** @type {Entries[]} */
    this.baseEntries =
      baseline?.threads.map(({ name, role }) => ({ process: role, thread: name })) ?? [];
    this.cpuTimes = gather(capture.samples.cpuTime, capture.samples.thread, threads.length, 0);
    /** @type {Map<Mode, Float64Array>} */
    this.weightsByMode = new Map();
  }

  /**
   * Drops what the capture does not have, and a thread that is not of the process.
   * @param {string} process
   * @param {string} thread
   */
  choose(process, thread) {
    const all = [...this.entries, ...this.baseEntries];
    const isKnown =
      this.processKeys.includes(process) || all.some((each) => each.process === process);
    this.process = isKnown ? process : "";
    this.thread = thread;
    if (!all.some((each) => this.takes(each))) this.thread = "";
  }

  /** @param {Entries} entries */
  takes({ process, thread }) {
    return (!this.process || process === this.process) && (!this.thread || thread === this.thread);
  }

  chosen() {
    const threads = Uint8Array.from(this.entries, (each) => Number(this.takes(each)));
    const processes = Uint8Array.from(this.processKeys, (key) =>
      Number(!this.thread && (!this.process || key === this.process)),
    );
    this.capture.threads.forEach(({ process }, at) => (processes[process] |= threads[at]));
    const baseThreads = Uint8Array.from(this.baseEntries, (each) => Number(this.takes(each)));
    return { threads, processes, baseThreads };
  }

  /** @param {Mode} mode */
  weightsIn(mode) {
    const { samples, threads } = this.capture;
    const weights =
      this.weightsByMode.get(mode) ??
      gather(
        samples.weight.map((_, at) => weightIn(samples, at, mode)),
        samples.thread,
        threads.length,
        0,
      );
    this.weightsByMode.set(mode, weights);
    return weights;
  }

  /**
   * @param {keyof Entries} kind
   * @param {string} key
   */
  nameOf(kind, key) {
    const { threads, processes, baseline } = this.capture;
    if (baseline) return key.slice(0, 60);
    const at = Number(key);
    return kind === "thread"
      ? `${threads[at].name} (${threads[at].tid})`
      : `${processes[at].pid}: ${processes[at].command.slice(0, 60)}`;
  }

  /**
   * Those that ran most come first, in any mode, so that idle ones stay out of the way.
   * @param {keyof Entries} kind
   * @param {Mode} mode
   */
  fillMenu(kind, mode) {
    const weights = this.weightsIn(mode);
    /** @type {Map<string, {weight: number, cpuTime: number}>} */
    const sums = new Map();
    if (kind === "process" && !this.thread)
      for (const key of this.processKeys) sums.set(key, { weight: 0, cpuTime: 0 });
    let whole = 0;
    [...this.entries, ...this.baseEntries].forEach((entries, at) => {
      const other = kind === "thread" ? "process" : "thread";
      const isAllowed = !this[other] || entries[other] === this[other];
      if (!isAllowed && kind === "thread") return;
      const sum = sums.get(entries[kind]) ?? { weight: 0, cpuTime: 0 };
      sums.set(entries[kind], sum);
      if (!isAllowed) return;
      sum.weight += weights[at] ?? 0;
      sum.cpuTime += this.cpuTimes[at] ?? 0;
      whole += weights[at] ?? 0;
    });
    const listed = [...sums]
      .sort(([, a], [, b]) => b.cpuTime - a.cpuTime || b.weight - a.weight)
      .filter(([key], place) => place < LISTED_MAX || key === this[kind]);
    const menu = byId(kind, HTMLSelectElement);
    menu.replaceChildren(
      new Option(`all ${sums.size}`, ""),
      ...listed.map(
        ([key, { weight }]) =>
          new Option(`${this.nameOf(kind, key)}, ${formatPercent(weight / whole || 0)}`, key),
      ),
    );
    menu.value = this[kind];
  }

  /** @param {Mode} mode */
  fill(mode) {
    this.fillMenu("process", mode);
    this.fillMenu("thread", mode);
  }
}
