// The columns of the two tables. They read whichever analysis is current.
/* exported functionColumns, lineColumn, lineColumns, lineShareColumns, bytesColumn */

const OWN_HELP = "Time in it alone";
const CREDIT_HELP = "Time in your own code, with that of the libraries that it calls";
const TOTAL_HELP = "Time in it and in all that it calls; recursion counts once";

/**
 * @param {string} name
 * @param {string} help
 * @param {(id: number) => number} share
 * @returns {Column}
 */
function shareColumn(name, help, share) {
  return {
    name,
    help,
    value: share,
    fill(id, cell) {
      cell.textContent = share(id) ? formatPercent(share(id)) : "–";
      cell.classList.toggle("bar", share(id) > 0);
      cell.style.setProperty("--share", `${share(id) * 100}%`);
    },
  };
}

/**
 * @param {string} name
 * @param {string} help
 * @param {(id: number) => number} time
 * @returns {Column}
 */
function timeColumn(name, help, time) {
  return {
    name,
    help,
    value: time,
    fill: (id, cell) => cell.append(time(id) ? formatTime(time(id)) : "–"),
  };
}

/**
 * @param {string} name
 * @param {string} help
 * @param {boolean} inSeconds or else in points of the time
 * @param {(id: number) => Change} change
 * @returns {Column}
 */
function changeColumn(name, help, inSeconds, change) {
  const stepOf = (/** @type {Change} */ { before, after }) => after - before;
  return {
    name,
    help: `${help}. A ~ is a change that sampling alone could explain`,
    // Changes beyond the noise sort first, in either direction.
    value: (id) => Math.abs(stepOf(change(id))) - (change(id).isNoise ? 1e9 : 0),
    fill(id, cell) {
      const step = stepOf(change(id));
      const size = inSeconds ? formatTime(Math.abs(step)) : Math.abs(step * 100).toFixed(1);
      cell.append(
        change(id).isNoise
          ? make("span", "place", "~")
          : make("span", step > 0 ? "slower" : "faster", `${step > 0 ? "+" : "−"}${size}`),
      );
    },
  };
}

/**
 * @param {Capture} capture
 * @param {() => Analysis} current
 * @returns {Column[]}
 */
function functionColumns({ functions, baseline }, current) {
  /** @type {Column} */
  const name = {
    name: "Function",
    isText: true,
    value: (fn) => functions[fn][0],
    fill(fn, cell) {
      const [text, place, origin] = functions[fn];
      cell.title = `${text}\n${place ?? ""}`;
      cell.append(
        swatch(origin),
        make("span", "name", text),
        make("span", "place", shortPath(place ?? "")),
      );
    },
  };
  /** @type {(kind: "functionOwn" | "functionCredit" | "functionTotal") => (fn: number) => Change} */
  const change = (kind) => (fn) =>
    current().change(current().base?.[kind][fn] ?? 0, current().now[kind][fn]);
  if (baseline) {
    const { comparesTotals } = baseline;
    const amountColumn = comparesTotals ? timeColumn : shareColumn;
    const help = comparesTotals
      ? TOTAL_HELP
      : `${TOTAL_HELP}, as a share of the recording's length`;
    return [
      changeColumn("With libs ±", CREDIT_HELP, comparesTotals, change("functionCredit")),
      changeColumn("Own ±", OWN_HELP, comparesTotals, change("functionOwn")),
      changeColumn("Total ±", TOTAL_HELP, comparesTotals, change("functionTotal")),
      amountColumn("Before", help, (fn) => change("functionTotal")(fn).before),
      amountColumn("After", help, (fn) => change("functionTotal")(fn).after),
      name,
    ];
  }
  const total = (/** @type {number} */ fn) => current().now.functionTotal[fn];
  return [
    shareColumn(
      "With libs",
      CREDIT_HELP,
      (fn) => current().now.functionCredit[fn] / current().now.whole,
    ),
    shareColumn("Own", OWN_HELP, (fn) => current().now.functionOwn[fn] / current().now.whole),
    shareColumn("Total", TOTAL_HELP, (fn) => total(fn) / current().now.whole),
    timeColumn("Time", TOTAL_HELP, total),
    name,
  ];
}

/**
 * @param {Pick<Capture, "frames" | "functions">} capture
 * @param {(id: number) => number} frameOf
 * @returns {Column}
 */
function lineColumn({ frames, functions }, frameOf) {
  /** @type {(frame: number, shorten: (path: string) => string) => string} */
  const place = (frame, shorten) => {
    const [fn, line, nativeFile] = frames[frame];
    return shorten((line ? nativeFile : null) ?? functions[fn][1] ?? "") + (line ? `:${line}` : "");
  };
  return {
    name: "Line",
    isText: true,
    value: (id) => place(frameOf(id), shortPath),
    fill(id, cell) {
      const frame = frameOf(id);
      const [fn, , , source, changed] = frames[frame];
      const [name, , origin] = functions[fn];
      const warning = changed ? " · the file had changed since the process started" : "";
      cell.title = `${source ?? name}\n${place(frame, String)}`;
      cell.append(
        make("div", "source", swatch(origin), source || name),
        make("div", "place", `${place(frame, shortPath)}${source ? ` in ${name}` : ""}${warning}`),
      );
    },
  };
}

/**
 * @param {() => Analysis} current
 * @returns {Column[]}
 */
function lineShareColumns(current) {
  return [
    shareColumn(
      "Own",
      "Time on that line, with the native code that it calls",
      (frame) => current().lineOwn[frame] / current().now.whole,
    ),
    shareColumn("Total", TOTAL_HELP, (frame) => current().lineTotal[frame] / current().now.whole),
  ];
}

/**
 * @param {Capture} capture
 * @param {() => Analysis} current
 * @returns {Column[]}
 */
function lineColumns(capture, current) {
  return [
    shareColumn(
      "With libs",
      CREDIT_HELP,
      (frame) => current().now.lineCredit[frame] / current().now.whole,
    ),
    ...lineShareColumns(current),
    lineColumn(capture, (frame) => frame),
  ];
}

/**
 * @param {(id: number) => number} bytes
 * @returns {Column}
 */
function bytesColumn(bytes) {
  return {
    name: "Memory",
    help: "What it allocated itself, counted as in the memory graph",
    value: bytes,
    fill: (id, cell) => cell.append(bytes(id) ? formatBytes(bytes(id)) : "–"),
  };
}
