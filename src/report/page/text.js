// Formats numbers and builds DOM elements. A target's text only ever becomes a text node.
/* exported byId, make, swatch, formatTime, formatPercent, formatBytes, formatClock, shortPath,
   plural, paragraphs, showTooltip, hideTooltip */

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} colour the name of one of the style's colours */
function swatch(colour) {
  const element = make("span", "swatch");
  element.style.background = `var(--${colour})`;
  return element;
}

/** @param {number} seconds */
function formatTime(seconds) {
  const whole = Math.round(seconds);
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds && seconds < 0.01 ? 1 : 0)} ms`;
  if (whole < 120) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
}

/** @param {number} share */
function formatPercent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1000 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(!unit || bytes >= 100 ? 0 : bytes >= 10 ? 1 : 2)} ${units[unit]}`;
}

/** @param {number} date seconds since 1970 */
function formatClock(date) {
  return new Date(date * 1000).toTimeString().slice(0, 8);
}

/**
 * The file with its folder, which tells one __init__.py from another.
 * @param {string} path
 */
function shortPath(path) {
  const inPackage = (/.*-packages\/(.*)/.exec(path) ?? /\/python3\.[^/]*\/(.*)/.exec(path))?.[1];
  return inPackage?.includes("/") ? inPackage : path.split("/").slice(-2).join("/");
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {MouseEvent} event
 * @param {Node[]} lines
 */
function showTooltip(event, lines) {
  const gap = 14;
  const tooltip = byId("tooltip", HTMLElement);
  tooltip.replaceChildren(...lines);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsBelow = event.clientY + gap + height < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + gap, innerWidth - width - 2 * gap))}px`;
  tooltip.style.top = `${event.clientY + (fitsBelow ? gap : -gap - height)}px`;
}

function hideTooltip() {
  byId("tooltip", HTMLElement).hidden = true;
}

/** @param {string} text */
function paragraphs(text) {
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => make("p", "", line));
}
