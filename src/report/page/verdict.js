// What --memory concluded, and how processes ended. Both are about the whole recording.
/* exported fillVerdict, fillEnds */

/** More ends are only counted. */
const ENDS_SHOWN = 8;

/**
 * @param {Capture} capture
 * @param {Verdict} verdict
 * @returns {Column[]}
 */
function holderColumns({ frames, functions }, { holders }) {
  return [
    {
      name: "Held",
      value: (at) => holders[at].bytes,
      fill: (at, cell) => cell.append(make("b", "", formatBytes(holders[at].bytes))),
    },
    {
      name: "At least",
      help: "The truth is likely to be no less than this",
      value: (at) => holders[at].low,
      fill: (at, cell) => cell.append(formatBytes(holders[at].low)),
    },
    {
      name: "At most",
      help: "The truth is likely to be no more than this",
      value: (at) => holders[at].high,
      fill: (at, cell) => cell.append(formatBytes(holders[at].high)),
    },
    lineColumn({ frames, functions }, (at) => holders[at].frame),
    {
      name: "Most bytes are in",
      isText: true,
      value: (at) => holders[at].blocks,
      fill: (at, cell) =>
        cell.append(
          make("div", "", holders[at].blocks),
          make("div", "place", plural(holders[at].samples, "sample")),
        ),
    },
  ];
}

/**
 * @param {Capture} capture
 * @param {MemoryFacts["processes"]} rows
 * @returns {Column[]}
 */
function processColumns(capture, rows) {
  const line = lineColumn(capture, (at) => rows[at].frame);
  const processOf = (/** @type {number} */ at) => capture.processes[rows[at].process];
  return [
    {
      name: "Grew",
      value: (at) => rows[at].grew,
      fill(at, cell) {
        const { grew, isJudged } = rows[at];
        cell.append(grew ? make("b", "", formatBytes(grew)) : isJudged ? "no" : "unknown");
      },
    },
    {
      name: "Size",
      help: "With its share of the pages that it has in common with others",
      value: (at) => rows[at].size,
      fill: (at, cell) => cell.append(formatBytes(rows[at].size)),
    },
    {
      name: "Process",
      isText: true,
      value: (at) => processOf(at).pid,
      fill: (at, cell) =>
        cell.append(
          make("div", "", `${processOf(at).pid}${rows[at].hasEnded ? ", ended" : ""}`),
          make("div", "place", processOf(at).command),
        ),
    },
    {
      name: "Most in",
      isText: true,
      value: (at) => (rows[at].frame < 0 ? "" : line.value(at)),
      fill: (at, cell) => (rows[at].frame < 0 ? cell.append("–") : line.fill(at, cell)),
    },
  ];
}

/**
 * @param {Capture} capture
 * @param {(fn: number) => void} onPick
 */
function fillVerdict(capture, onPick) {
  const { memory, frames } = capture;
  if (!memory) return;
  const { verdict, processes } = memory;
  for (const element of document.querySelectorAll(".of-memory")) element.removeAttribute("hidden");
  byId("flame-section", HTMLElement).classList.remove("wide");
  byId("flame-title", HTMLElement).textContent = "Time";
  byId("view", HTMLSelectElement).value = memory.view;
  byId("view", HTMLSelectElement).disabled = !verdict;
  if (!verdict) return;
  byId("verdict", HTMLElement).hidden = false;
  byId("headline", HTMLElement).textContent = verdict.headline;
  byId("remarks", HTMLElement).append(...paragraphs(verdict.remarks));
  byId("caveats", HTMLElement).append(...paragraphs(verdict.blindSpots));
  if (verdict.holders.length)
    new Table("holders", holderColumns(capture, verdict), 0, (at) =>
      onPick(frames[verdict.holders[at].frame][0]),
    ).show([...verdict.holders.keys()], -1);
  if (processes.length)
    new Table("growers", processColumns(capture, processes), 0, (at) =>
      onPick(frames[processes[at].frame]?.[0] ?? -1),
    ).show([...processes.keys()], -1);
}

/** @param {Capture} capture */
function fillEnds({ ends }) {
  const shown = [...ends]
    .sort((a, b) => Number(a.isClean) - Number(b.isClean))
    .slice(0, ENDS_SHOWN);
  const list = byId("ends", HTMLElement);
  list.append(...shown.map(({ text, isClean }) => make("p", isClean ? "place" : "slower", text)));
  if (ends.length > shown.length)
    list.append(make("p", "place", `${ends.length - shown.length} more ended; see the timeline.`));
}
