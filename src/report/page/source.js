// The source of one function, line by line, with the time of each. A capture has only the lines that were sampled.
/* exported SourceTable */

class SourceTable {
  /**
   * @param {Capture} capture
   * @param {() => Analysis} current
   * @param {(columns: Column[]) => Column[]} withBytes
   */
  constructor(capture, current, withBytes) {
    const { frames } = capture;
    this.capture = capture;
    /** @type {Set<number>} */
    this.lines = new Set();
    /** @type {Column} */
    const source = {
      name: "Source",
      isText: true,
      value: (frame) => frames[frame][1],
      fill: (frame, cell) => {
        const [, line, nativeFile, text, changed] = frames[frame];
        const followsGap = line > Math.min(...this.lines) && !this.lines.has(line - 1);
        cell.parentElement?.classList.toggle("after-gap", followsGap);
        cell.title = text ?? nativeFile ?? "";
        cell.append(
          make("span", "line-number", String(line || "?")),
          text ? make("span", "source", text) : make("span", "place", nativeFile ?? "no source"),
          make("span", "place", changed ? " · the file had changed since the process started" : ""),
        );
      },
    };
    const columns = withBytes([...lineShareColumns(current), source]);
    this.table = new Table("source", columns, columns.length - 1, () => {});
    this.table.ascending = true;
  }

  /** @param {number} fn or -1 to hide the table */
  show(fn) {
    const { frames, functions } = this.capture;
    byId("source-section", HTMLElement).hidden = fn < 0;
    if (fn < 0) return;
    const own = [...frames.keys()].filter((frame) => frames[frame][0] === fn);
    this.lines = new Set(own.map((frame) => frames[frame][1]));
    this.table.show(own, -1);
    byId("source-title", HTMLElement).textContent = `Source of ${functions[fn][0]}`;
    byId("source-hint", HTMLElement).textContent =
      `${shortPath(functions[fn][1] ?? "")}: the lines that were sampled`;
  }
}
