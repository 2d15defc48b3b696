// The parts of the page that never change: what was recorded, and the choices that it offers.
/* exported fillHeader, fillChoices */

const LISTED_MAX = 1000;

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

/**
 * Heaviest first, each with its share.
 * @param {string} id
 * @param {Float64Array} weights
 * @param {(index: number) => string} name
 */
function fillMenu(id, weights, name) {
  const whole = weights.reduce((sum, weight) => sum + weight, 0);
  const heaviest = [...weights.keys()].sort((a, b) => weights[b] - weights[a]).slice(0, LISTED_MAX);
  byId(id, HTMLSelectElement).append(
    new Option(`all ${weights.length}`, ""),
    ...heaviest.map(
      (at) => new Option(`${name(at)}, ${formatPercent(weights[at] / whole || 0)}`, String(at)),
    ),
  );
}

/** @param {Capture} capture */
function fillChoices({ samples, threads, processes, functions, mode, baseline }) {
  const weights = gather(samples.weight, samples.thread, threads.length, 0);
  const owners = Int32Array.from(threads, ({ process }) => process);
  fillMenu("thread", weights, (at) => `${threads[at].name} (${threads[at].tid})`);
  fillMenu(
    "process",
    gather(weights, owners, processes.length, 0),
    (at) => `${processes[at].pid}: ${processes[at].command.slice(0, 60)}`,
  );
  byId("mode", HTMLSelectElement).value = mode;

  // A baseline has only its sums, so it cannot be narrowed to match.
  offer("thread", !baseline);
  offer("process", !baseline && processes.length > 1);
  offer("mode", !baseline && mode === "wall");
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
