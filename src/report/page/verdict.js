// What --memory concluded. It is about the whole recording, whatever range is chosen.
/* exported fillVerdict */

/**
 * @param {Capture} capture
 * @param {MemoryFacts} memory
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
 * @param {(fn: number) => void} onPick
 */
function fillVerdict(capture, onPick) {
  const { memory } = capture;
  if (!memory) return;
  for (const element of document.querySelectorAll(".of-memory")) element.removeAttribute("hidden");
  byId("flame-section", HTMLElement).classList.remove("wide");
  byId("flame-title", HTMLElement).textContent = "Time";
  byId("view", HTMLSelectElement).value = memory.view;
  byId("headline", HTMLElement).textContent = memory.headline;
  byId("remarks", HTMLElement).append(...paragraphs(memory.remarks));
  byId("caveats", HTMLElement).append(...paragraphs(memory.blindSpots));
  if (!memory.holders.length) return;
  new Table("holders", holderColumns(capture, memory), 0, (at) =>
    onPick(capture.frames[memory.holders[at].frame][0]),
  ).show([...memory.holders.keys()], -1);
}
