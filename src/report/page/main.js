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

    this.mode = byId("mode", HTMLSelectElement);
    this.mode.value = capture.openingMode;
    this.menus = new Menus(capture);
    this.address = new Address((view) => this.open(view));

    this.calls = new Calls(capture, this.native.checked);
    this.timeline = new Timeline(
      capture,
      oncePerFrame(() => this.analyse()),
    );
    this.view = byId("view", HTMLSelectElement);
    fillVerdict(capture, (fn) => this.pick(fn));
    fillEnds(capture);
    fillFindings(capture, (finding) => this.openFinding(finding));
    // More columns of numbers would leave too little of the names.
    this.hasWideTables = Boolean(capture.baseline || capture.memory);
    if (this.hasWideTables)
      for (const id of ["functions", "lines", "source"])
        byId(`${id}-section`, HTMLElement).classList.add("wide");
    /** Until the reader picks a view, a range over a spike shows its peak. */
    this.hasPickedView = false;
    this.peakTable = capture.memory && new PeakTable(capture, (fn) => this.pick(fn));
    this.analysis = new Analysis(capture, this.calls, this.choices());
    this.memory = this.analyseMemory();
    const onZoom = () => {
      this.showTables();
      this.keepView(true);
    };
    this.flame = new FlameGraph("flame", this.root(this.analysis), onZoom);
    this.memoryFlame = this.memory && new FlameGraph("memory", this.root(this.memory), onZoom);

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
      0,
      (fn) => this.pick(fn),
    );
    this.lines = new Table(
      "lines",
      withBytes(lineColumns(capture, current), (memory) => memory.lineOwn),
      0,
      (frame) => this.pick(capture.frames[frame][0]),
    );

    this.source = new SourceTable(capture, current, (columns) =>
      withBytes(columns, (memory) => memory.lineOwn),
    );

    this.listen();
    followTheme(() => {
      this.timeline.draw();
      this.flame.draw();
      this.memoryFlame?.draw();
    });
    this.open(this.address.view);
  }

  /** @param {boolean} isStep whether Back should undo it */
  keepView(isStep) {
    const { range, view, all, drag } = this.timeline;
    const span = (/** @type {Span} */ { from, to }) => `${+from.toFixed(6)}_${+to.toFixed(6)}`;
    if (drag) return;
    this.address.keep(
      {
        search: this.search.value,
        process: this.menus.process,
        thread: this.menus.thread,
        mode: this.mode.value === this.capture.openingMode ? "" : this.mode.value,
        native: this.native.checked ? "" : "off",
        invert: this.invert.checked ? "on" : "",
        widths: this.byBaseline.checked ? "before" : "",
        range: range ? span(range) : "",
        shown: view === all ? "" : span(view),
        pick: this.picked < 0 ? "" : String(this.picked),
        zoom: this.flame.path.join("."),
        memory: this.hasPickedView ? this.view.value : "",
        memoryZoom: this.memoryFlame?.path.join(".") ?? "",
      },
      isStep,
    );
  }

  /**
   * Shows what keepView has kept. An address can be edited, so anything unknown gets its default.
   * @param {URLSearchParams} view
   */
  open(view) {
    const { capture, timeline } = this;
    const text = (/** @type {string} */ key) => view.get(key) ?? "";
    const path = (/** @type {string} */ key) => text(key).split(".").filter(Boolean).map(Number);
    const span = (/** @type {string} */ key) => {
      const [from, to] = text(key)
        .split("_")
        .map((each) => clamp(Number(each), 0, timeline.all.to));
      return from < to ? { from, to } : null;
    };
    this.search.value = text("search");
    this.menus.choose(text("process"), text("thread"));
    this.mode.value = text("mode");
    this.mode.value ||= capture.openingMode;
    this.native.checked = text("native") !== "off";
    this.invert.checked = text("invert") === "on";
    this.byBaseline.checked = Boolean(capture.baseline) && text("widths") === "before";
    timeline.view = span("shown") ?? timeline.all;
    timeline.range =
      text("range") === text("shown") && span("shown") ? timeline.view : span("range");
    this.picked = capture.functions[path("pick")[0]] ? path("pick")[0] : -1;
    this.flame.path = path("zoom");
    if (this.memoryFlame) this.memoryFlame.path = path("memoryZoom");
    this.view.value = capture.memory?.verdict ? text("memory") : "";
    this.hasPickedView = Boolean(this.view.value);
    this.found = this.matches();
    this.narrow(false);
    this.flame.choose(this.flame.zoomed);
    if (this.found) this.flame.revealMatch();
  }

  /** @param {Finding} finding */
  openFinding({ frame, pause }) {
    const { frames, stacks, threads, hasWaits } = this.capture;
    const view = new URLSearchParams({ pick: String(frames[frame][0]) });
    if (pause) {
      const path = [];
      for (let stack = pause.stack; stack; stack = stacks.parents[stack])
        path.push(frames[stacks.keys[stack]][0]);
      // The zoom stops at the line that is blamed, with what it calls beneath.
      view.set("zoom", path.slice(path.indexOf(frames[frame][0])).reverse().join("."));
      view.set("range", `${pause.start}_${pause.start + pause.length}`);
      view.set("process", String(threads[pause.thread].process));
      view.set("thread", String(pause.thread));
      view.set("mode", hasWaits ? "wall" : "pause");
    }
    if (!this.native.checked) view.set("native", "off");
    history.pushState(null, "");
    this.open(view);
    this.flame.revealMatch();
    this.flame.focus();
  }

  /** Starts again from the choices in the toolbar. */
  narrow(isStep = true) {
    if (this.calls.showsNative !== this.native.checked)
      this.calls = new Calls(this.capture, this.native.checked);
    this.menus.fill(this.choices().mode);
    this.measureTimeline();
    this.analyse(isStep);
  }

  listen() {
    /** @type {(id: string, event: string, action: () => void) => void} */
    const on = (id, event, action) => byId(id, HTMLElement).addEventListener(event, action);
    for (const id of ["process", "thread", "mode", "native"])
      on(id, "change", () => {
        const [process, thread] = ["process", "thread"].map(
          (each) => byId(each, HTMLSelectElement).value,
        );
        this.menus.choose(process, thread);
        this.narrow();
      });
    on("invert", "change", () => {
      for (const graph of [this.flame, this.memoryFlame]) if (graph) graph.path = [];
      this.show();
    });
    on("by-baseline", "change", () => this.show());
    for (const id of ["from", "to"]) on(id, "change", () => this.takeTypedRange());
    on(
      "search",
      "input",
      oncePerFrame(() => this.find()),
    );
    on("unpick", "click", () => this.pick(-1));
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
    // Whatever is scrolled into view must stay clear of the toolbar, which covers the top.
    const toolbar = byId("toolbar", HTMLElement);
    new ResizeObserver(
      () => (document.documentElement.style.scrollPaddingTop = `${toolbar.offsetHeight}px`),
    ).observe(toolbar);
    addEventListener(
      "resize",
      oncePerFrame(() => this.layOut()),
    );
  }

  layOut() {
    this.flame.layOut();
    this.memoryFlame?.layOut();
  }

  /**
   * Enter keeps a search and Escape clears it. Either gives the keys back to the graph.
   * @param {KeyboardEvent} event
   */
  pressInField(event) {
    const isSearch = event.target === this.search;
    if (event.key !== "Escape" && !(isSearch && ["Enter", "ArrowDown"].includes(event.key))) return;
    event.preventDefault();
    if (isSearch && event.key === "Escape") this.search.value = "";
    if (isSearch) this.find();
    this.flame.focus();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const typing =
      event.target instanceof Element && event.target.matches("select, input:not([type=checkbox])");
    if (typing) this.pressInField(event);
    if (typing || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      "/": () => this.search.select(),
      i: () => this.invert.click(),
      n: () => this.native.click(),
      t: () => {
        this.timeline.canvas.focus({ preventScroll: true });
        this.timeline.canvas.scrollIntoView({ block: "nearest" });
      },
      g: () => this.flame.focus(),
      m: () => this.memoryFlame?.focus(),
      Escape: () => this.pick(-1),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** @returns {Choices} */
  choices() {
    const { from, to } = this.timeline.range ?? { from: -Infinity, to: Infinity };
    return { from, to, mode: /** @type {Mode} */ (this.mode.value), ...this.menus.chosen() };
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

  analyse(isStep = true) {
    this.analysis = new Analysis(this.capture, this.calls, this.choices());
    this.memory = this.analyseMemory();
    this.show(isStep);
  }

  takeTypedRange() {
    const end = this.timeline.all.to;
    const from = clamp(this.from.valueAsNumber || 0, 0, end);
    const to = clamp(this.to.valueAsNumber || end, 0, end);
    this.timeline.choose(from < end ? { from, to: to > from ? to : end } : null);
  }

  /** The functions that match the search, or null if there is none. */
  matches() {
    const text = this.search.value;
    /** @type {(label: string) => boolean} */
    let matches = (label) => label.toLowerCase().includes(text.toLowerCase());
    try {
      const pattern = /^\/.+\/$/.test(text) && new RegExp(text.slice(1, -1), "im");
      if (pattern) matches = (label) => pattern.test(label);
    } catch {
      // An incomplete regular expression is searched for as plain text.
    }
    return text
      ? Uint8Array.from(this.capture.functions, ([name, place]) =>
          Number(matches(`${name}\n${place ?? ""}`)),
        )
      : null;
  }

  find() {
    this.found = this.matches();
    this.pick(-1);
    this.functions.window.scrollTop = this.lines.window.scrollTop = 0;
    this.flame.revealMatch();
    this.memoryFlame?.revealMatch();
    if (this.found?.includes(1)) this.flame.window.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} fn picking the same one again deselects it */
  pick(fn) {
    this.picked = fn === this.picked ? -1 : fn;
    this.measureTimeline();
    this.show();
    if (this.picked >= 0) this.flame.revealMatch();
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
      weighed.sort(
        (a, b) =>
          now.functionOwn[b] - now.functionOwn[a] || now.functionTotal[b] - now.functionTotal[a],
      ),
      this.picked,
    );

    const hot = [...frames.keys()].filter(
      (frame) =>
        isFound(frames[frame][0]) &&
        this.calls.shownFrames[frame] &&
        (now.lineCredit[frame] ||
          (this.found ? lineTotal : hotLines)[frame] ||
          this.memory?.hotLines[frame]),
    );
    this.lines.show(
      hot.sort((a, b) => hotLines[b] - hotLines[a] || lineTotal[b] - lineTotal[a]),
      -1,
    );

    const opened = this.picked < 0 ? this.flame.zoomed.fn : this.picked;
    this.source.show(opened);
    byId("lines-section", HTMLElement).classList.toggle("wide", opened >= 0 || this.hasWideTables);
    const unpick = byId("unpick", HTMLButtonElement);
    unpick.hidden = this.picked < 0;
    unpick.textContent = `× ${functions[this.picked]?.[0] ?? ""}`;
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

  show(isStep = true) {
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
    this.keepView(isStep);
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
