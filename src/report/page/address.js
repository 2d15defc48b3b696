// Keeps the view in the address, so that it survives a reload, works with Back and can be sent on.
/* exported Address */

/** In milliseconds. Changes of one kind that follow each other this soon are one step of Back. */
const SAME_STEP_TIME = 1000;
/** In milliseconds. Browsers refuse to change the address on every frame of a drag. */
const WRITING_DELAY = 150;

class Address {
  /** @param {(view: URLSearchParams) => void} onChange */
  constructor(onChange) {
    this.view = Address.read();
    this.lastKeys = "";
    this.changedAt = -Infinity;
    this.timer = 0;
    addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.lastKeys = "";
      onChange((this.view = Address.read()));
    });
  }

  static read() {
    return new URLSearchParams(location.hash.slice(1));
  }

  /** @param {"pushState" | "replaceState"} method */
  write(method) {
    clearTimeout(this.timer);
    this.timer = 0;
    history[method](null, "", `#${this.view}`);
  }

  /**
   * @param {Record<string, string>} values "" for a default
   * @param {boolean} isStep false if the reader has changed nothing
   */
  keep(values, isStep) {
    const keys = Object.keys(values)
      .filter((key) => values[key] !== (this.view.get(key) ?? ""))
      .join();
    if (!keys) return;
    const continues = keys === this.lastKeys && performance.now() - this.changedAt < SAME_STEP_TIME;
    if (!continues && this.timer) this.write("replaceState");
    this.view = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
    this.lastKeys = isStep ? keys : "";
    this.changedAt = performance.now();
    if (!continues) this.write(isStep ? "pushState" : "replaceState");
    else this.timer ||= setTimeout(() => this.write("replaceState"), WRITING_DELAY);
  }
}
