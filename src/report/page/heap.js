// The page of a heap snapshot. src/report/heap_html.c writes its data.

/** @typedef {{name: string, count: number, bytes: number}} TypeTotal */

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
 * @property {{types: TypeTotal[], resident: Record<string, number>}} [diff]
 * @property {{type: string}} [why]
 */

/**
 * @typedef {object} HeapFacts
 * @property {HeapReport} report
 * @property {RetainerRow[]} holdings
 * @property {Chain[]} chains
 * @property {number[]} listed the retainers that the table has
 * @property {string[]} reasons by suspect
 * @property {string} cost
 * @property {string | null} fragmentation
 * @property {string | null} comparison
 */

const RESIDENT_PARTS = [
  ["python_objects", "Python objects", "user"],
  ["allocator_free", "Free in allocators", "library"],
  ["native_heap", "Native heap in use", "native"],
  ["files", "Files", "standard"],
  ["other", "Other", "none"],
];

/** @param {HeapFacts} facts */
function fillHeapHeader({ report, cost, comparison }) {
  const date = new Date(report.time * 1000);
  const flaws = [report.approximate && "approximate", report.partial && "partial"].filter(Boolean);
  const about = [
    ["Process ", String(report.pid), ` on ${report.host}`],
    ["Python ", report.python_version, ""],
    ["", formatCount(report.objects), ` objects${flaws.length ? ` (${flaws.join(", ")})` : ""}`],
    [date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }), "", ""],
    [comparison ?? "", "", ""],
  ];
  const command = byId("command", HTMLElement);
  command.textContent = command.title = report.command;
  for (const [before, value, after] of about)
    byId("about", HTMLElement).append(make("li", "", before, make("b", "", value), after));
  byId("quality-text", HTMLElement).append(...paragraphs(cost));
  byId("caveats", HTMLElement).append(...paragraphs(report.notes.join("\n")));
  const legend = report.diff
    ? { slower: "Grew", faster: "Shrank", none: "The same" }
    : RETAINER_COLOURS;
  for (const [colour, text] of Object.entries(legend))
    byId("legend", HTMLElement).append(make("li", "", swatch(colour), text));
}

/** @param {HeapFacts} facts */
function fillResident({ report: { resident, diff }, fragmentation }) {
  const amount = (/** @type {string} */ part) =>
    formatBytes(resident[part]) + (diff ? ` (${formatChange(diff.resident[part])})` : "");
  byId("resident-title", HTMLElement).textContent = `Resident size: ${amount("total")}`;
  for (const [part, name, colour] of RESIDENT_PARTS) {
    const box = make("span", "");
    box.style.background = `var(--${colour})`;
    box.style.flex = `${resident[part] / resident.total} 1 0`;
    byId("resident-bar", HTMLElement).append(box);
    byId("resident-parts", HTMLElement).append(
      make("li", "", swatch(colour), name, make("span", "place", amount(part))),
    );
  }
  byId("fragmentation", HTMLElement).hidden = !fragmentation;
  byId("fragmentation", HTMLElement).textContent = fragmentation;
}

/** @param {HeapFacts} facts */
function fillSuspects({ report: { suspects }, reasons }) {
  byId("suspects-section", HTMLElement).hidden = !suspects.length;
  suspects.forEach(({ kind, type, count, bytes, confidence, growth, functions }, at) => {
    const more = growth ? ` (${formatChange(growth, formatCount)})` : "";
    const lines = functions.map(
      (each) => `${formatCount(each.count)} of ${each.function} (${each.file})`,
    );
    byId("suspects", HTMLElement).append(
      make(
        "p",
        "",
        make("span", "name", `${kind}: ${formatCount(count)} × ${type}${more}`),
        `, holding ${formatBytes(bytes)}; confidence ${confidence}`,
        ...[`${reasons[at]}.`, ...lines].map((line) => make("div", "place", line)),
      ),
    );
  });
}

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

class HeapPage {
  /** @param {HeapFacts} facts */
  constructor(facts) {
    const { report, chains } = facts;
    const { types, diff } = report;
    this.facts = facts;
    this.retainers = growRetainers(facts.holdings, chains);
    this.look = new RetainerLook(Boolean(diff));
    this.graph = new Icicle("retained", this.retainers[0], this.look);
    this.search = byId("search", HTMLInputElement);
    this.pickedType = -1;

    const changes = new Map(diff?.types.map((type) => [type.name, type.bytes]));
    /** @param {(id: number) => number} value */
    const growth = (value) => (diff ? [amountColumn("Growth", value, formatChange)] : []);
    const holderColumns = [
      ...growth((at) => this.retainers[at].change),
      amountColumn("Retained", (at) => this.retainers[at].size, formatBytes),
      nameColumn(
        "Holder",
        (at) => this.retainers[at].path,
        (at) => this.look.kindOf(this.retainers[at]),
      ),
    ];
    const typeColumns = [
      ...growth((at) => changes.get(types[at].name) ?? 0),
      amountColumn("Bytes", (at) => types[at].bytes, formatBytes),
      amountColumn("Count", (at) => types[at].count, formatCount),
      nameColumn("Type", (at) => types[at].name),
    ];
    const chainColumns = [
      amountColumn("Count", (at) => chains[at][3], formatCount),
      nameColumn("Shortest chain from a root", (at) => pathOf(chains, at)),
    ];
    this.holders = new Table("heap-holders", holderColumns, 0, (at) =>
      this.zoomTo(this.retainers[at]),
    );
    this.types = new Table("heap-types", typeColumns, 0, (at) => this.pickType(at));
    this.why = new Table("why", chainColumns, 0, (at) => this.zoomToChain(at));

    this.search.addEventListener("input", () => this.show());
    addEventListener(
      "resize",
      oncePerFrame(() => this.graph.layOut()),
    );
    addEventListener("keydown", (event) => this.press(event));
    followTheme(() => this.graph.draw());
    this.pickType(types.findIndex(({ name }) => name === report.why?.type));
  }

  show() {
    const { report, listed, chains } = this.facts;
    const query = this.search.value.toLowerCase();
    const matches = (/** @type {string} */ text) => text.toLowerCase().includes(query);
    const picked = report.types[this.pickedType]?.name;
    this.look.marks = query ? ({ label, type }) => matches(label) || matches(type) : null;
    if (picked && !query) this.look.marks = ({ type }) => type === picked;
    const types = [...report.types.keys()].filter((at) => matches(report.types[at].name));
    const holders = listed.filter((at) =>
      matches(`${this.retainers[at].path} ${this.retainers[at].type}`),
    );
    byId("matched", HTMLElement).textContent = query
      ? `${plural(holders.length, "holder")}, ${plural(types.length, "type")}`
      : "";
    this.holders.show(holders, -1);
    this.types.show(types, this.pickedType);
    byId("why-section", HTMLElement).hidden = !picked;
    byId("why-title", HTMLElement).textContent = `What leads to ${picked}`;
    this.why.show(
      [...chains.keys()].filter((at) => chains[at][2] === picked && chains[at][3]),
      -1,
    );
    this.graph.layOut();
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
fillResident(heapFacts);
fillSuspects(heapFacts);
new HeapPage(heapFacts);
document.body.dataset.ready = "yes";
