// The parts of a heap's page that do not change: its header, resident size and suspects.
/* exported fillHeapHeader, fillResident, fillSuspects, flawsOf */

const RESIDENT_PARTS = [
  ["python_objects", "Python objects", "user"],
  ["allocator_free", "Free in allocators", "library"],
  ["native_heap", "Native heap in use", "native"],
  ["files", "Files", "standard"],
  ["other", "Other", "none"],
];

/** @param {{approximate: boolean, partial: boolean}} snapshot */
function flawsOf({ approximate, partial }) {
  const flaws = [approximate && "approximate", partial && "partial"].filter(Boolean);
  return flaws.length ? ` (${flaws.join(", ")})` : "";
}

/** @param {HeapFacts} facts */
function fillHeapHeader({ report, cost, comparison }) {
  const date = new Date(report.time * 1000);
  const others = report.processes ? " and its descendants" : "";
  const about = [
    ["Process ", String(report.pid), `${others} on ${report.host}`],
    ["Python ", report.python_version, ""],
    ["", formatCount(report.objects), ` objects${flawsOf(report)}`],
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
function fillResident({ report: { resident, diff, sharing }, fragmentation }) {
  const amount = (/** @type {string} */ part) =>
    formatBytes(resident[part]) +
    (diff ? ` (${formatChange(diff.resident[part])})` : "") +
    (sharing?.shared[part] ? `, ${formatBytes(sharing.shared[part])} shared` : "");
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
  byId("fragmentation", HTMLElement).append(...paragraphs(fragmentation ?? ""));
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
