// The profile page's entry point: connects the controls to the views.

class Page {
  /** @param {Capture} capture */
  constructor(capture) {
    fillHeader(capture);
    fillChoices(capture);
    this.capture = capture;
    this.search = byId("search", HTMLInputElement);
    this.native = byId("native", HTMLInputElement);
    this.invert = byId("invert", HTMLInputElement);
    this.byBaseline = byId("by-baseline", HTMLInputElement);
    this.from = byId("from", HTMLInputElement);
    this.to = byId("to", HTMLInputElement);
    /** The function that was picked in a table, or -1. */
    this.picked = -1;
    /** @type {Uint8Array | null} the functions that match the search */
    this.found = null;

    this.calls = new Calls(capture, this.native.checked);
    this.timeline = new Timeline(
      capture,
      oncePerFrame(() => this.analyse()),
    );
    this.view = byId("view", HTMLSelectElement);
    fillVerdict(capture, (fn) => this.pick(fn));
    fillEnds(capture);
    /** Until the reader picks a view, a range over a spike shows its peak. */
    this.hasPickedView = false;
    this.peakTable = capture.memory && new PeakTable(capture, (fn) => this.pick(fn));
    this.analysis = new Analysis(capture, this.calls, this.choices());
    this.memory = this.analyseMemory();
    this.flame = new FlameGraph("flame", this.root(this.analysis));
    this.memoryFlame = this.memory && new FlameGraph("memory", this.root(this.memory));

    const current = () => this.analysis;
    /** @type {(columns: Column[], bytes: (memory: Analysis) => Float64Array) => Column[]} */
    const withBytes = (columns, bytes) =>
      this.memory
        ? [
            ...columns.slice(0, -1),
            bytesColumn((id) => (this.memory ? bytes(this.memory)[id] : 0)),
            ...columns.slice(-1),
          ]
        : columns;
    this.functions = new Table(
      "functions",
      withBytes(functionColumns(capture, current), (memory) => memory.now.functionOwn),
      capture.baseline ? 2 : 0,
      (fn) => this.pick(fn),
    );
    this.lines = new Table(
      "lines",
      withBytes(lineColumns(capture, current), (memory) => memory.lineOwn),
      0,
      (frame) => this.pick(capture.frames[frame][0]),
    );

    this.listen();
    followTheme(() => {
      this.timeline.draw();
      this.flame.draw();
      this.memoryFlame?.draw();
    });
    this.measureTimeline();
    this.show();
  }

  listen() {
    /** @type {(id: string, event: string, action: () => void) => void} */
    const on = (id, event, action) => byId(id, HTMLElement).addEventListener(event, action);
    const narrow = () => {
      this.measureTimeline();
      this.analyse();
    };
    for (const id of ["process", "thread", "mode"]) on(id, "change", narrow);
    on("native", "change", () => {
      this.calls = new Calls(this.capture, this.native.checked);
      narrow();
    });
    for (const id of ["invert", "by-baseline"]) on(id, "change", () => this.show());
    for (const id of ["from", "to"]) on(id, "change", () => this.takeTypedRange());
    on(
      "search",
      "input",
      oncePerFrame(() => this.find()),
    );
    on("magnify", "click", () => this.timeline.magnify());
    on("whole", "click", () => this.timeline.showAll());
    on("view", "change", () => {
      this.hasPickedView = true;
      this.analyse();
    });
    addEventListener("keydown", (event) => this.press(event));
    // The page's own scroll bar changes widths too.
    new ResizeObserver(
      oncePerFrame(() => {
        this.timeline.measure();
        this.layOut();
      }),
    ).observe(byId("command", HTMLElement));
    addEventListener(
      "resize",
      oncePerFrame(() => this.layOut()),
    );
  }

  layOut() {
    this.flame.layOut();
    this.memoryFlame?.layOut();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const typing =
      event.target instanceof Element && event.target.matches("select, input:not([type=checkbox])");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      "/": () => this.search.select(),
      i: () => this.invert.click(),
      n: () => this.native.click(),
      t: () => this.timeline.canvas.focus(),
      g: () => this.flame.canvas.focus(),
      m: () => this.memoryFlame?.canvas.focus(),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** @returns {Choices} */
  choices() {
    const [process, thread, mode] = ["process", "thread", "mode"].map(
      (id) => byId(id, HTMLSelectElement).value,
    );
    const processes = Uint8Array.from(this.capture.processes, (_, at) =>
      Number(!process || at === Number(process)),
    );
    const threads = Uint8Array.from(
      this.capture.threads,
      (each, at) => Number(!thread || at === Number(thread)) & processes[each.process],
    );
    const { from, to } = this.timeline.range ?? { from: -Infinity, to: Infinity };
    return { from, to, mode: /** @type {Mode} */ (mode), threads, processes };
  }

  /** @param {Analysis} analysis */
  root(analysis) {
    return Branch.root(analysis, this.invert.checked, this.byBaseline.checked);
  }

  /** The functions to highlight. One that was picked takes priority over a search. */
  marked() {
    return this.picked < 0
      ? this.found
      : Uint8Array.from(this.capture.functions, (_, fn) => Number(fn === this.picked));
  }

  measureTimeline() {
    this.timeline.measure({ ...this.choices(), calls: this.calls, marked: this.marked() });
  }

  analyseMemory() {
    const { capture, calls } = this;
    if (!capture.memory) return null;
    const choices = this.choices();
    const peak = findPeak(capture, choices);
    this.peakTable?.show(peak, Boolean(this.timeline.range));
    if (!this.hasPickedView) {
      const held = () => new Analysis(capture, calls, choices, "held").now.whole;
      const isSpike =
        this.timeline.range && capture.memory.view === "held" && peak.raised > 2 * held();
      this.view.value = isSpike ? "peak" : capture.memory.view;
    }
    return new Analysis(capture, calls, choices, /** @type {MemoryView} */ (this.view.value));
  }

  analyse() {
    this.analysis = new Analysis(this.capture, this.calls, this.choices());
    this.memory = this.analyseMemory();
    this.show();
  }

  takeTypedRange() {
    const end = this.timeline.all.to;
    const from = clamp(this.from.valueAsNumber || 0, 0, end);
    const to = clamp(this.to.valueAsNumber || end, 0, end);
    this.timeline.choose(from < end ? { from, to: to > from ? to : end } : null);
  }

  find() {
    const text = this.search.value;
    /** @type {(label: string) => boolean} */
    let matches = (label) => label.toLowerCase().includes(text.toLowerCase());
    try {
      const pattern = /^\/.+\/$/.test(text) && new RegExp(text.slice(1, -1), "im");
      if (pattern) matches = (label) => pattern.test(label);
    } catch {
      // An incomplete regular expression is searched for as plain text.
    }
    this.found = text
      ? Uint8Array.from(this.capture.functions, ([name, place]) =>
          Number(matches(`${name}\n${place ?? ""}`)),
        )
      : null;
    this.pick(-1);
  }

  /** @param {number} fn picking the same one again deselects it */
  pick(fn) {
    this.picked = fn === this.picked ? -1 : fn;
    this.measureTimeline();
    this.show();
  }

  showRange() {
    const { range, view, all } = this.timeline;
    const { from, to } = range ?? all;
    const { start } = this.capture.recording;
    byId("range-text", HTMLElement).textContent = range
      ? `${formatTime(to - from)}, ${formatClock(start + from)} to ${formatClock(start + to)}`
      : "Drag across it to look at a part";
    this.from.value = String(Number(from.toFixed(3)));
    this.to.value = String(Number(to.toFixed(3)));
    byId("magnify", HTMLButtonElement).disabled = !range || range === view;
    byId("whole", HTMLButtonElement).disabled = !range;
  }

  showTables() {
    const { now, base, hotLines, lineTotal } = this.analysis;
    const { functions, frames } = this.capture;
    const isFound = (/** @type {number} */ fn) => !this.found || Boolean(this.found[fn]);
    const weighed = [...functions.keys()].filter(
      (fn) =>
        isFound(fn) &&
        (now.functionTotal[fn] || base?.functionTotal[fn] || this.memory?.now.functionTotal[fn]),
    );
    this.functions.show(
      weighed.sort((a, b) => now.functionTotal[b] - now.functionTotal[a]),
      this.picked,
    );

    const hot = [...frames.keys()].filter((frame) =>
      this.picked < 0
        ? isFound(frames[frame][0]) &&
          ((this.found ? lineTotal : hotLines)[frame] || this.memory?.hotLines[frame])
        : frames[frame][0] === this.picked && (lineTotal[frame] || this.memory?.lineTotal[frame]),
    );
    const shown = hot.filter((frame) => this.calls.shownFrames[frame]);
    this.lines.show(
      shown.sort((a, b) => lineTotal[b] - lineTotal[a]),
      -1,
    );
    byId("lines-hint", HTMLElement).textContent =
      this.picked < 0 ? "" : `of ${functions[this.picked][0]}`;
  }

  /** @param {Uint8Array | null} marked */
  showMemory(marked) {
    if (!this.memory || !this.memoryFlame) return;
    this.memoryFlame.look.marked = marked;
    this.memoryFlame.show(this.root(this.memory));
    const isLow = this.memory.view === "allocated" && this.capture.memory?.verdict?.allocatedIsLow;
    byId("memory-hint", HTMLElement).textContent =
      `${isLow ? "At least " : ""}${formatBytes(this.memory.now.whole)}` +
      (this.timeline.range && this.memory.view !== "peak"
        ? ", of what was allocated in the range"
        : "");
  }

  show() {
    const marked = this.marked();
    this.showRange();
    this.flame.look.marked = marked;
    this.flame.show(this.root(this.analysis));
    this.showMemory(marked);
    byId("flame-hint", HTMLElement).textContent = this.invert.checked
      ? "Where the time is spent, and below it who calls there"
      : "Callers above, callees below. Click to zoom";
    byId("matched", HTMLOutputElement).value = marked
      ? `${formatPercent(this.analysis.shareUnder(marked))} match`
      : "";
    this.showTables();
  }
}

loadCapture()
  .then((capture) => {
    new Page(capture);
    document.body.dataset.ready = performance.now().toFixed(0);
  })
  .catch((error) => {
    byId("caveats", HTMLElement).append(make("p", "", `This page could not be drawn: ${error}`));
    throw error;
  });
