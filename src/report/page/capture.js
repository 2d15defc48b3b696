// Reads the data that html.c puts in the page. Times are seconds from the start of the recording.
/* exported STATE, loadCapture */

/**
 * @typedef {"user" | "library" | "standard" | "native" | "none"} Origin
 * @typedef {"cpu" | "wall" | "gil" | "pause"} Mode "pause" counts the samples that every mode keeps
 * @typedef {{start: number, length: number, period: number, meanPeriod: number,
 *     observed: number}} Recording
 *
 * @typedef {"held" | "allocated" | "peak"} MemoryView
 * @typedef {object} MemoryFacts
 * @property {MemoryView} view
 * @property {Verdict | null} verdict only with --memory
 * @property {{process: number, grew: number, size: number, isJudged: boolean, hasEnded: boolean,
 *     frame: number}[]} processes
 *
 * @typedef {object} Verdict
 * @property {string} headline
 * @property {string} remarks
 * @property {string} blindSpots
 * @property {boolean} allocatedIsLow
 * @property {{frame: number, bytes: number, low: number, high: number, samples: number,
 *     blocks: string}[]} holders
 *
 * @typedef {object} Finding
 * @property {string} text a paragraph on each line
 * @property {number} frame that it leads to, or -1
 * @property {{start: number, length: number, thread: number, stack: number}} [pause]
 *
 * @typedef {object} Baseline
 * @property {string} name
 * @property {Recording} recording
 * @property {boolean} comparesTotals in seconds, and not for each second recorded
 * @property {{name: string, role: string}[]} threads
 *
 * @typedef {object} Facts
 * @property {Recording} recording
 * @property {Mode} mode
 * @property {Mode} openingMode
 * @property {string | null} host
 * @property {[from: number, to: number][]} gaps
 * @property {string} quality
 * @property {string} caveats
 * @property {MemoryFacts | null} memory
 * @property {{time: number, process: number, isClean: boolean, text: string}[]} ends
 * @property {{time: number, length: number, process: number, kind: string, text: string}[]} events
 * @property {boolean} hasWaits whether it has the samples of wall mode
 * @property {Finding[]} findings
 * @property {Baseline | null} baseline
 * @property {[name: string, place: string | null, origin: Origin][]} functions
 * @property {[fn: number, line: number, nativeFile: string | null, source: string | null,
 *     changed: boolean][]} frames
 * @property {{pid: number, role: string, command: string, python: string,
 *     freeThreaded: boolean}[]} processes
 * @property {{process: number, tid: number, name: string}[]} threads
 *
 * @typedef {Awaited<ReturnType<typeof loadCapture>>} Capture
 */

const STATE = { holdsGil: 4, awaitsGil: 8, attached: 16, collecting: 32, inCallback: 512 };

class TableReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.offset = 0;
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.offset++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @param {number} rows */
  indexes(rows) {
    const column = new Int32Array(rows);
    for (let row = 0; row < rows; row++) column[row] = this.number();
    return column;
  }

  /**
   * @param {number} rows
   * @param {number} units how many of the numbers make one
   */
  amounts(rows, units) {
    const column = new Float64Array(rows);
    for (let row = 0; row < rows; row++) column[row] = this.number() / units;
    return column;
  }

  /** @param {number} rows */
  times(rows) {
    const column = new Float64Array(rows);
    for (let row = 0, microseconds = 0; row < rows; row++) {
      const step = this.number();
      microseconds += step % 2 ? (1 - step) / 2 : step / 2;
      column[row] = microseconds / 1e6;
    }
    return column;
  }
}

/** @param {string} base64 */
async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function loadCapture() {
  /** @type {Facts} */
  const facts = JSON.parse(byId("facts", HTMLScriptElement).text);
  const reader = new TableReader(await unpack(byId("tables", HTMLScriptElement).text));

  let rows = reader.number();
  const callers = reader.indexes(rows).map((back, stack) => stack - back);
  const frames = reader.indexes(rows);
  /** By stack, the innermost line of the user's own code, or else what stands in for that. */
  const credited = reader.indexes(rows);
  const stacks = rows ? new Tree(callers, frames) : new Tree(Int32Array.of(0), Int32Array.of(0));
  rows = reader.number();
  const samples = {
    time: reader.times(rows),
    weight: reader.amounts(rows, 1e9),
    stack: reader.indexes(rows),
    thread: reader.indexes(rows),
    state: reader.indexes(rows),
    cpuTime: reader.amounts(rows, 1e9),
  };
  rows = reader.number();
  const intervals = {
    time: reader.times(rows),
    length: reader.amounts(rows, 1e9),
    cpuWait: reader.amounts(rows, 1e9),
  };
  rows = reader.number();
  const sizes = {
    time: reader.times(rows),
    process: reader.indexes(rows),
    bytes: reader.amounts(rows, 1),
    limit: reader.amounts(rows, 1),
  };
  rows = reader.number();
  const pages = {
    time: reader.times(rows),
    age: reader.amounts(rows, 1e6),
    stack: reader.indexes(rows),
    thread: reader.indexes(rows),
    raised: reader.amounts(rows, 1),
    released: reader.amounts(rows, 1),
  };
  rows = reader.number();
  const baseTallies = {
    stack: reader.indexes(rows),
    thread: reader.indexes(rows),
    weight: reader.amounts(rows, 1e9),
  };
  rows = reader.number();
  const slices = {
    time: reader.times(rows),
    stack: reader.indexes(rows),
    thread: reader.indexes(rows),
    allocated: reader.amounts(rows, 1),
    held: reader.amounts(rows, 1),
  };
  return { ...facts, stacks, credited, samples, intervals, sizes, pages, baseTallies, slices };
}
