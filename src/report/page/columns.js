// The columns of the two tables. They read whichever analysis is current.
/* exported functionColumns, lineColumn, lineColumns, bytesColumn */

const OWN_HELP = "Time in it alone";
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
 * @param {(id: number) => Change} change
 * @returns {Column}
 */
function changeColumn(name, change) {
  const points = (/** @type {Change} */ { before, after }) => (after - before) * 100;
  return {
    name,
    help: "In points of the time. A ~ is a change that sampling alone could explain",
    // Changes beyond the noise sort first, in either direction.
    value: (id) => Math.abs(points(change(id))) - (change(id).isNoise ? 1e9 : 0),
    fill(id, cell) {
      const step = points(change(id));
      if (change(id).isNoise) cell.append(make("span", "place", "~"));
      else
        cell.append(
          make(
            "span",
            step > 0 ? "slower" : "faster",
            `${step > 0 ? "+" : "−"}${Math.abs(step).toFixed(1)}`,
          ),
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
  /** @type {(kind: "functionOwn" | "functionTotal") => (fn: number) => Change} */
  const change = (kind) => (fn) =>
    current().change(current().base?.[kind][fn] ?? 0, current().now[kind][fn]);
  if (baseline) {
    const help = "Own time, as a share of the recording's length";
    return [
      shareColumn("Before", help, (fn) => change("functionOwn")(fn).before),
      shareColumn("After", help, (fn) => change("functionOwn")(fn).after),
      changeColumn("Own ±", change("functionOwn")),
      changeColumn("Total ±", change("functionTotal")),
      name,
    ];
  }
  const total = (/** @type {number} */ fn) => current().now.functionTotal[fn];
  return [
    shareColumn("Own", OWN_HELP, (fn) => current().now.functionOwn[fn] / current().now.whole),
    shareColumn("Total", TOTAL_HELP, (fn) => total(fn) / current().now.whole),
    {
      name: "Time",
      help: TOTAL_HELP,
      value: total,
      fill: (fn, cell) => cell.append(formatTime(total(fn))),
    },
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
 * @param {Capture} capture
 * @param {() => Analysis} current
 * @returns {Column[]}
 */
function lineColumns(capture, current) {
  return [
    shareColumn(
      "Own",
      "Time on that line, with the native code that it calls",
      (frame) => current().lineOwn[frame] / current().now.whole,
    ),
    shareColumn("Total", TOTAL_HELP, (frame) => current().lineTotal[frame] / current().now.whole),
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
