// The page of `memspy leak`. src/report/leak_html.c writes its data.

/**
 * @typedef {object} GrowthRow
 * @property {string} name
 * @property {string | null} detail
 * @property {number} bytes
 * @property {number[]} sizes at each snapshot; empty if they do not show it
 * @property {string} text
 */

/**
 * @typedef {object} LeakFacts
 * @property {{pid: number, command: string, python_version: string, seconds: number,
 *     grew: number, notes: string[]}} answer
 * @property {string} headline
 * @property {GrowthRow[]} rows
 * @property {number[]} moments of the snapshots, in seconds
 * @property {[seconds: number, growth: number][]} resident
 */

const ROW_COLOURS = ["user", "standard", "library", "native", "match", "gil"];
const CHART_MARGIN = { left: 70, right: 24, top: 12, bottom: 22 };
const CHART_STEPS = 4;

/** @param {number} row */
function rowColour(row) {
  return ROW_COLOURS[row] ?? "none";
}

class GrowthChart {
  /** @param {LeakFacts} facts */
  constructor(facts) {
    this.facts = facts;
    this.canvas = byId("growth", HTMLCanvasElement);
    let below = facts.moments.map(() => 0);
    this.tops = facts.rows.map(
      ({ sizes }) => (below = below.map((sum, at) => sum + Math.max(sizes[at] ?? 0, 0))),
    );
    this.most = facts.resident.reduce((most, [, bytes]) => Math.max(most, bytes), 1 << 20);
    this.most = Math.max(this.most, ...below);
    this.seconds = Math.max(facts.answer.seconds, 0.001);
    this.canvas.addEventListener("mousemove", (event) => this.describe(event));
    this.canvas.addEventListener("mouseleave", hideTooltip);
  }

  /** @param {number} seconds */
  xOf(seconds) {
    const { left, right } = CHART_MARGIN;
    return left + Math.min(seconds / this.seconds, 1) * (this.canvas.clientWidth - left - right);
  }

  /** @param {number} bytes */
  yOf(bytes) {
    const { top, bottom } = CHART_MARGIN;
    return top + (1 - Math.max(bytes, 0) / this.most) * (this.canvas.clientHeight - top - bottom);
  }

  draw() {
    const { canvas } = this;
    const { moments, resident } = this.facts;
    const style = getComputedStyle(document.documentElement);
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${colour("sans")}`;
    for (let step = 0; step <= CHART_STEPS; step++) {
      const [bytes, seconds] = [this.most, this.seconds].map((all) => (all * step) / CHART_STEPS);
      pen.fillStyle = colour("rule");
      pen.fillRect(this.xOf(0), this.yOf(bytes), this.xOf(this.seconds) - this.xOf(0), 1);
      pen.fillStyle = colour("soft");
      pen.textAlign = "right";
      pen.fillText(`+${formatBytes(bytes)}`, this.xOf(0) - 6, this.yOf(bytes) + 4);
      pen.textAlign = "center";
      pen.fillText(step ? formatTime(seconds) : "0", this.xOf(seconds), this.yOf(0) + 16);
    }
    for (const [row, tops] of [...this.tops.entries()].reverse()) {
      pen.beginPath();
      tops.forEach((bytes, at) => pen.lineTo(this.xOf(moments[at]), this.yOf(bytes)));
      pen.lineTo(this.xOf(moments[moments.length - 1]), this.yOf(0));
      pen.fillStyle = colour(rowColour(row));
      pen.fill();
    }
    pen.beginPath();
    let before = 0;
    for (const [seconds, bytes] of [...resident, [this.seconds, resident.at(-1)?.[1] ?? 0]]) {
      pen.lineTo(this.xOf(seconds), this.yOf(before));
      pen.lineTo(this.xOf(seconds), this.yOf((before = bytes)));
    }
    pen.strokeStyle = colour("ink");
    pen.stroke();
  }

  /** @param {MouseEvent} event */
  describe(event) {
    const { moments, rows } = this.facts;
    const distances = moments.map((seconds) => Math.abs(this.xOf(seconds) - event.offsetX));
    const at = distances.indexOf(Math.min(...distances));
    const sizes = rows.flatMap(({ name, sizes }, row) =>
      sizes.length
        ? make("div", "", swatch(rowColour(row)), `${formatBytes(Math.max(sizes[at], 0))} ${name}`)
        : [],
    );
    showTooltip(event, [make("div", "name", `After ${formatTime(moments[at])}`), ...sizes]);
  }
}

/** @param {LeakFacts} facts */
function fillLeakPage({ answer, headline, rows }) {
  const command = byId("command", HTMLElement);
  command.textContent = command.title = answer.command;
  byId("headline", HTMLElement).textContent = headline;
  const blocks = rows.map(({ name, detail, bytes, sizes, text }, row) =>
    make(
      "div",
      "cause",
      sizes.length ? swatch(rowColour(row)) : "",
      make("span", "name", `${formatBytes(bytes)}  ${name}`),
      make("span", "place", detail ?? ""),
      make("pre", "", text),
    ),
  );
  const rest = rows.reduce((sum, { bytes }) => sum - bytes, answer.grew);
  if (rest > answer.grew / 200)
    blocks.push(make("div", "cause", `${formatBytes(rest)} unexplained`));
  byId("causes", HTMLElement).append(...(blocks.length ? blocks : ["Nothing."]));
  const about = `Process ${answer.pid}, Python ${answer.python_version}.`;
  byId("notes", HTMLElement).append(...paragraphs([about, ...answer.notes].join("\n")));
}

/** @type {LeakFacts} */
const leakFacts = JSON.parse(byId("facts", HTMLScriptElement).text);
const growthChart = new GrowthChart(leakFacts);
fillLeakPage(leakFacts);
followTheme(() => growthChart.draw());
addEventListener(
  "resize",
  oncePerFrame(() => growthChart.draw()),
);
document.body.dataset.ready = "yes";
