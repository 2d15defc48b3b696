// The page of a heap snapshot. src/report/heap_html.c writes its data.

/** @typedef {{name: string, count: number, bytes: number}} TypeTotal */

/** @typedef {{path: string, type: string, count: number, bytes: number, growth?: number}} Holder */

/**
 * @typedef {object} HeapProcess
 * @property {number} pid
 * @property {string} command
 * @property {number} objects
 * @property {boolean} approximate
 * @property {boolean} partial
 * @property {{total: number, private: number}} resident
 * @property {number} [growth]
 * @property {Holder[]} holders
 */

/**
 * @typedef {object} Suspect
 * @property {string} kind
 * @property {string} type
 * @property {number} count
 * @property {number} bytes
 * @property {string} confidence
 * @property {number} [growth]
 * @property {{function: string, file: string, count: number}[]} functions
 */

/**
 * As --json prints it.
 * @typedef {object} HeapReport
 * @property {number} pid
 * @property {string} command
 * @property {string} python_version
 * @property {string} host
 * @property {number} time
 * @property {number} objects
 * @property {boolean} approximate
 * @property {boolean} partial
 * @property {string[]} notes
 * @property {Record<string, number>} resident
 * @property {TypeTotal[]} types
 * @property {Suspect[]} suspects
 * @property {{types: TypeTotal[], resident: Record<string, number>, shrunk: Holder[]}} [diff]
 * @property {{private: Record<string, number>, shared: Record<string, number>}} [sharing]
 * @property {HeapProcess[]} [processes]
 * @property {{type: string}} [why]
 */

/**
 * @typedef {object} HeapFacts
 * @property {HeapReport} report
 * @property {RetainerRow[]} holdings
 * @property {Chain[]} chains
 * @property {[retainer: number, bulk: number][]} listed what the table has, until a search
 * @property {string} whole how the figures of several processes are added up
 * @property {string[]} reasons by suspect
 * @property {string} cost
 * @property {string | null} fragmentation
 * @property {string | null} comparison
 */

const HOLDERS_OF_PROCESS = 3;
// A change of fewer bytes is noise in any running program.
const CHANGE_MIN = 1024;

/**
 * @param {string} name
 * @param {(id: number) => number} value
 * @param {(amount: number) => string} format
 * @returns {Column}
 */
function amountColumn(name, value, format) {
  return { name, value, fill: (id, cell) => cell.append(format(value(id))) };
}

/**
 * @param {string} name
 * @param {(id: number) => string} value
 * @param {(id: number) => string} remark
 * @returns {Column}
 */
function nameColumn(name, value, remark = () => "") {
  return {
    name,
    isText: true,
    value,
    fill: (id, cell) => {
      cell.title = value(id);
      cell.append(make("span", "name", value(id)), make("span", "place", remark(id)));
    },
  };
}

/** @param {HeapFacts} facts */
function fillProcesses({ report: { processes, diff }, whole }) {
  if (!processes) return;
  const holdersOf = (/** @type {number} */ at) =>
    processes[at].holders
      .map((holder) => ({
        ...holder,
        weight: processes[at].growth === undefined ? holder.bytes : (holder.growth ?? 0),
      }))
      .sort((a, b) => b.weight - a.weight)
      .slice(0, HOLDERS_OF_PROCESS)
      .filter(({ weight }) => weight >= CHANGE_MIN)
      .map(({ path, weight, growth }) =>
        make("div", "place", `${growth ? formatChange(growth) : formatBytes(weight)} ${path}`),
      );
  /** @type {Column} */
  const growthColumn = {
    name: "Growth",
    value: (at) => processes[at].growth ?? processes[at].resident.total,
    fill: (at, cell) => {
      const { growth } = processes[at];
      cell.append(growth === undefined ? "new" : formatChange(growth));
    },
  };
  /** @type {Column[]} */
  const columns = [
    amountColumn("PID", (at) => processes[at].pid, String),
    ...(diff ? [growthColumn] : []),
    amountColumn("Private", (at) => processes[at].resident.private, formatBytes),
    amountColumn("Resident", (at) => processes[at].resident.total, formatBytes),
    amountColumn("Objects", (at) => processes[at].objects, formatCount),
    {
      name: "Command, and holders",
      isText: true,
      value: (at) => processes[at].command,
      fill: (at, cell) =>
        cell.append(
          make("div", "name", processes[at].command + flawsOf(processes[at])),
          ...holdersOf(at),
        ),
    },
  ];
  byId("processes-section", HTMLElement).hidden = false;
  byId("whole", HTMLElement).textContent = whole;
  new Table("heap-processes", columns, 1, () => {}).show([...processes.keys()], -1);
}

/**
 * Returns the types of both snapshots, so those that have gone too.
 * @param {HeapReport} report
 */
function typesOf({ types, diff }) {
  const rows = new Map(types.map((type) => [type.name, { ...type, change: 0, countChange: 0 }]));
  for (const { name, bytes, count } of diff?.types ?? [])
    rows.set(name, {
      ...(rows.get(name) ?? { name, bytes: 0, count: 0 }),
      change: bytes,
      countChange: count,
    });
  return [...rows.values()];
}

class HeapPage {
  /** @param {HeapFacts} facts */
  constructor(facts) {
    const { report, chains } = facts;
    this.facts = facts;
    this.retainers = growRetainers(facts.holdings, chains);
    this.typeRows = typesOf(report);
    this.shrunkRows = report.diff?.shrunk.filter(({ bytes }) => bytes <= -CHANGE_MIN) ?? [];
    this.look = new RetainerLook(Boolean(report.diff));
    this.graph = new Icicle("retained", this.retainers[0], this.look);
    this.search = byId("search", HTMLInputElement);
    this.pickedType = -1;

    const chainColumns = [
      amountColumn("Bytes", (at) => chains[at][5], formatBytes),
      amountColumn("Count", (at) => chains[at][3], formatCount),
      nameColumn("Shortest chain from a root", (at) => pathOf(chains, at)),
    ];
    this.holders = new Table("heap-holders", this.holderColumns(), 0, (at) =>
      this.zoomTo(this.retainers[at]),
    );
    this.shrunk = new Table("heap-shrunk", this.shrunkColumns(), 0, () => {});
    this.types = new Table("heap-types", this.typeColumns(), 0, (at) => this.pickType(at));
    this.why = new Table("why", chainColumns, 0, (at) => this.zoomToChain(at));
    byId("shrunk-section", HTMLElement).hidden = !this.shrunkRows.length;

    this.search.addEventListener("input", () => this.show());
    addEventListener(
      "resize",
      oncePerFrame(() => this.graph.layOut()),
    );
    addEventListener("keydown", (event) => this.press(event));
    followTheme(() => this.graph.draw());
    this.pickType(this.typeRows.findIndex(({ name }) => name === report.why?.type));
  }

  /**
   * @param {(id: number) => number} bytes
   * @param {(id: number) => number} count
   */
  growthColumns(bytes, count) {
    const columns = [
      amountColumn("Growth", bytes, formatChange),
      amountColumn("In count", count, (change) => formatChange(change, formatCount)),
    ];
    return this.facts.report.diff ? columns : [];
  }

  holderColumns() {
    const { retainers } = this;
    const bulks = new Map(this.facts.listed.filter(([, bulk]) => bulk));
    const bulkOf = (/** @type {number} */ at) => retainers[bulks.get(at) ?? -1];
    return [
      ...this.growthColumns(
        (at) => retainers[at].change,
        (at) => (bulkOf(at) ?? retainers[at]).countChange,
      ),
      amountColumn("Retained", (at) => retainers[at].size, formatBytes),
      nameColumn(
        "Holder",
        (at) => retainers[at].path,
        (at) => this.look.remarkOn(retainers[at], bulkOf(at)),
      ),
    ];
  }

  shrunkColumns() {
    const rows = this.shrunkRows;
    return [
      amountColumn(
        "Shrank",
        (at) => -rows[at].bytes,
        (bytes) => formatChange(-bytes),
      ),
      nameColumn(
        "Holder, as it was",
        (at) => rows[at].path,
        (at) => this.look.kindOf(rows[at]),
      ),
    ];
  }

  typeColumns() {
    const rows = this.typeRows;
    return [
      ...this.growthColumns(
        (at) => rows[at].change,
        (at) => rows[at].countChange,
      ),
      amountColumn("Bytes", (at) => rows[at].bytes, formatBytes),
      amountColumn("Count", (at) => rows[at].count, formatCount),
      nameColumn("Type", (at) => rows[at].name),
    ];
  }

  show() {
    const query = this.search.value.trim().toLowerCase();
    const matches = (/** @type {string} */ text) => text.toLowerCase().includes(query);
    // A path can match across several boxes, and then the last of them is marked.
    const isFound = (/** @type {Retainer} */ { label, type, path, parent }) =>
      parent !== null &&
      (matches(label) || matches(type) || (matches(path) && !matches(parent.path)));
    const picked = this.typeRows[this.pickedType];
    this.look.marks = query ? isFound : picked ? ({ type }) => type === picked.name : null;

    const listed = new Set(this.facts.listed.map(([retainer]) => retainer));
    const holders = [...this.retainers.keys()].filter(
      (at) =>
        (listed.has(at) && matches(this.retainers[at].path)) ||
        (query && isFound(this.retainers[at])),
    );
    const shrunk = [...this.shrunkRows.keys()].filter(
      (at) => matches(this.shrunkRows[at].path) || matches(this.shrunkRows[at].type),
    );
    const types = [...this.typeRows.keys()].filter((at) => matches(this.typeRows[at].name));
    byId("matched", HTMLElement).textContent = query
      ? `${plural(holders.length + shrunk.length, "holder")}, ${plural(types.length, "type")}`
      : "";
    this.holders.show(holders, -1);
    this.shrunk.show(shrunk, -1);
    this.types.show(types, this.pickedType);
    byId("why-section", HTMLElement).hidden = !picked;
    if (picked) this.showChains(picked);
    this.graph.layOut();
  }

  /** @param {TypeTotal} type */
  showChains({ name, count }) {
    const { chains } = this.facts;
    const shown = [...chains.keys()].filter((at) => chains[at][2] === name && chains[at][3]);
    const rest = shown.reduce((sum, at) => sum - chains[at][3], count);
    byId("why-title", HTMLElement).textContent = `What leads to ${name}`;
    byId("why-rest", HTMLElement).textContent =
      rest <= 0
        ? ""
        : shown.length
          ? `${formatCount(rest)} of ${formatCount(count)} are reached by other chains.`
          : "They are parts of other objects, and have no chains of their own.";
    this.why.show(shown, -1);
  }

  /** @param {number} type picking the same one again deselects it */
  pickType(type) {
    this.pickedType = type === this.pickedType ? -1 : type;
    this.show();
    if (this.pickedType >= 0) byId("why-section", HTMLElement).scrollIntoView({ block: "nearest" });
  }

  /** @param {Retainer} retainer */
  zoomTo(retainer) {
    this.graph.zoom(retainer);
    this.graph.window.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} chain zooms to it, or to its nearest ancestor that has a box */
  zoomToChain(chain) {
    const retainer = this.retainers.find((each) => each.chain === chain);
    if (retainer) this.zoomTo(retainer);
    else this.zoomToChain(this.facts.chains[chain][0]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.target === this.search || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") this.search.focus();
    else if (event.key === "g") this.graph.canvas.focus();
    else return;
    event.preventDefault();
  }
}

/** @type {HeapFacts} */
const heapFacts = JSON.parse(byId("facts", HTMLScriptElement).text);
fillHeapHeader(heapFacts);
fillProcesses(heapFacts);
fillResident(heapFacts);
fillSuspects(heapFacts);
new HeapPage(heapFacts);
document.body.dataset.ready = "yes";
