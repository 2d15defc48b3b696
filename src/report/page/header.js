// The parts of the page that never change: what was recorded, and the choices that it offers.
/* exported fillHeader, fillChoices */

/** @param {Capture} capture */
function fillHeader({ processes, recording, mode, host, baseline, quality, caveats }) {
  // After exec, show the process's latest program.
  const first = processes.filter(({ pid }) => pid === processes[0].pid).at(-1);
  const date = new Date(recording.start * 1000);
  const others = new Set(processes.map(({ pid }) => pid)).size - 1;
  const about = [
    first && [
      "Process ",
      first.pid,
      `${others ? ` and ${others} more` : ""}${host ? ` on ${host}` : ""}`,
    ],
    first && ["Python ", first.python, first.freeThreaded ? " free-threaded" : ""],
    [
      "",
      formatTime(recording.length),
      ` from ${date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" })}`,
    ],
    ["", mode, ` mode at ${Number((1 / recording.period).toPrecision(4))} Hz`],
    baseline && ["Compared with ", baseline.name, ` (${formatTime(baseline.recording.length)})`],
  ];
  const command = byId("command", HTMLElement);
  command.textContent = command.title = first?.command ?? "No Python seen";
  for (const [before, value, after] of about.filter(
    (parts) => parts !== null && parts !== undefined,
  )) {
    byId("about", HTMLElement).append(
      make("li", "", String(before), make("b", "", String(value)), String(after)),
    );
  }
  byId("quality-text", HTMLElement).append(...paragraphs(quality));
  byId("caveats", HTMLElement).append(...paragraphs(caveats));
}

/**
 * @param {string} id
 * @param {boolean} offered
 */
function offer(id, offered) {
  const label = byId(id, HTMLElement).closest("label");
  if (label) label.hidden = !offered;
}

/** @param {Capture} capture */
function fillChoices({ processes, functions, mode, hasWaits, baseline, findings }) {
  // Only wall mode has the samples of the others, and a baseline has only its sums in one mode.
  const hasPauses = findings.some(({ pause }) => pause);
  const menu = byId("mode", HTMLSelectElement);
  for (const option of [...menu.options]) {
    const isOther = hasWaits ? option.value !== "pause" : option.value === "pause" && hasPauses;
    if (option.value !== mode && (baseline || !isOther)) option.remove();
  }
  offer("mode", menu.length > 1);
  offer("process", Boolean(baseline) || processes.length > 1);
  offer(
    "native",
    functions.some(([, , origin]) => origin === "native"),
  );
  offer("by-baseline", Boolean(baseline));

  const legend = baseline
    ? { slower: "Slower", faster: "Faster", none: "Within the noise" }
    : { user: "Your code", library: "Libraries", standard: "Standard library", native: "Native" };
  for (const [colour, text] of Object.entries(legend)) {
    byId("legend", HTMLElement).append(make("li", "", swatch(colour), text));
  }
}
