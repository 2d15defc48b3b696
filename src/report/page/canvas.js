// Helpers shared by the canvases of both pages.
/* exported prepareCanvas, readStyle, oncePerFrame, clamp, followTheme */

/**
 * Clears it, and sizes it so that one unit is one CSS pixel, and still sharp.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function prepareCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}

/** Returns a function that gives the style's variables by name. */
function readStyle() {
  const style = getComputedStyle(document.documentElement);
  /** @type {Record<string, string>} */
  const known = {};
  return (/** @type {string} */ name) =>
    (known[name] ??= style.getPropertyValue(`--${name}`).trim());
}

/** @param {() => void} action */
function oncePerFrame(action) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      action();
    });
  };
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/**
 * Follows the system's light or dark theme, until the theme button is pressed.
 * @param {() => void} redraw
 */
function followTheme(redraw) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = byId("theme", HTMLButtonElement);
  const { dataset } = document.documentElement;
  const apply = (/** @type {boolean} */ dark) => {
    dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
    redraw();
  };
  apply(system.matches);
  system.addEventListener("change", () => apply(system.matches));
  button.addEventListener("click", () => apply(dataset.theme !== "dark"));
}
