// A table that sorts, and whose rows can be picked with the mouse or the keys.
/* exported Table */

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string} [help]
 * @property {boolean} [isText]
 * @property {(id: number) => number | string} value what it is sorted by
 * @property {(id: number, cell: HTMLTableCellElement) => void} fill
 */

const PAGE_OF_ROWS = 100;

class Table {
  /**
   * @param {string} id
   * @param {Column[]} columns
   * @param {number} sorted the column to start with
   * @param {(id: number) => void} onPick
   */
  constructor(id, columns, sorted, onPick) {
    const table = byId(id, HTMLTableElement);
    this.window = table.parentElement ?? table;
    this.columns = columns;
    this.sorted = sorted;
    this.ascending = false;
    this.limit = PAGE_OF_ROWS;
    /** @type {number[]} */
    this.ids = [];
    this.picked = -1;

    this.headers = columns.map(({ name, help, isText }, index) => {
      const button = make("button", "", name);
      button.title = help ?? "";
      button.addEventListener("click", () => {
        this.ascending = index === this.sorted ? !this.ascending : Boolean(isText);
        this.sorted = index;
        this.render();
        this.window.scrollTop = 0;
      });
      return make("th", isText ? "" : "number", button);
    });
    this.body = make("tbody", "");
    this.end = make("td", "");
    this.end.colSpan = columns.length;
    table.append(
      make("thead", "", make("tr", "", ...this.headers)),
      this.body,
      make("tfoot", "", make("tr", "", this.end)),
    );

    const rowOf = (/** @type {Event} */ event) =>
      /** @type {Element} */ (event.target).closest("tr");
    this.body.addEventListener("click", (event) => onPick(Number(rowOf(event)?.dataset.id)));
    this.body.addEventListener("keydown", (event) => this.press(event, rowOf(event)));
  }

  /**
   * @param {KeyboardEvent} event
   * @param {HTMLTableRowElement | null} row
   */
  press(event, row) {
    if (!row) return;
    const { rows } = this.body;
    const page = Math.floor(this.window.clientHeight / row.offsetHeight) - 1;
    /** @type {Record<string, number | undefined>} */
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: rows.length,
      Home: -rows.length,
    };
    const step = steps[event.key];
    if (step !== undefined) {
      const next = rows[clamp(row.sectionRowIndex + step, 0, rows.length - 1)];
      next.focus({ preventScroll: true });
      next.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" || event.key === " ") row.click();
    else return;
    event.preventDefault();
  }

  /**
   * @param {number[]} ids
   * @param {number} picked
   */
  show(ids, picked) {
    this.ids = ids;
    this.picked = picked;
    this.render();
  }

  sortedIds() {
    const { value } = this.columns[this.sorted];
    const collator = new Intl.Collator("en", { numeric: true });
    const direction = this.ascending ? 1 : -1;
    return this.ids
      .map((id) => ({ id, key: value(id) }))
      .sort(
        ({ key: a }, { key: b }) =>
          direction * (typeof a === "string" ? collator.compare(a, String(b)) : a - Number(b)),
      )
      .map(({ id }) => id);
  }

  render() {
    const focused = this.body.querySelector("tr:focus")?.getAttribute("data-id");
    this.headers.forEach((header, index) => {
      if (index !== this.sorted) header.removeAttribute("aria-sort");
      else header.setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    });
    const rows = this.sortedIds()
      .slice(0, this.limit)
      .map((id, index) => {
        const row = make("tr", "");
        row.dataset.id = String(id);
        row.tabIndex = index ? -1 : 0;
        if (id === this.picked) row.setAttribute("aria-current", "true");
        for (const { isText, fill } of this.columns)
          fill(id, row.appendChild(make("td", isText ? "" : "number")));
        return row;
      });
    this.body.replaceChildren(...rows);
    rows.find((row) => row.dataset.id === focused)?.focus({ preventScroll: true });

    const rest = this.ids.length - rows.length;
    const more = make("button", "", `Show more (${rest.toLocaleString("en")} left)`);
    more.addEventListener("click", () => {
      this.limit *= 3;
      this.render();
      /** @type {HTMLElement} */ (this.body.children[rows.length]).focus();
    });
    this.end.replaceChildren(rest ? more : rows.length ? "" : "Nothing here.");
  }
}
