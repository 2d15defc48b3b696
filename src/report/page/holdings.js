// The retainer tree of a heap, and how its boxes look.
/* exported growRetainers, pathOf, formatChange, formatCount, RetainerLook, RETAINER_COLOURS */

/**
 * @typedef {[owner: number, step: string, type: string, count: number, repeats: boolean,
 *     bytes: number, isGuessed: boolean]} Chain
 */
/**
 * @typedef {[parent: number, chain: number, count: number, bytes: number, change: number,
 *     countChange: number, native: number, isEstimate: boolean]} RetainerRow
 */

/**
 * @typedef {object} Retainer
 * @property {Retainer | null} parent
 * @property {Retainer[]} children
 * @property {number} depth
 * @property {number} size
 * @property {number} change
 * @property {number} count
 * @property {number} countChange
 * @property {number} native the bytes of its size that are in native blocks
 * @property {boolean} isEstimate
 * @property {number} chain
 * @property {string} type
 * @property {string} path
 * @property {string} label the part of the path that follows its parent's
 */

const RETAINER_COLOURS = {
  user: "Instances",
  standard: "Containers",
  library: "Data",
  native: "Code",
  none: "Roots",
};
const CONTAINERS = /^(dict|list|tuple|set|frozenset|frozendict|collections\..*)$/;
const PLAIN_DATA = /^(str|bytes|bytearray|int|float|array\.array|numpy\.ndarray)$/;
const ROOTS = /^(root|module|thread|task)$/;

/**
 * @param {Chain[]} chains
 * @param {number} chain
 * @param {number} from the chain whose steps are left out, if it is an ancestor
 */
function pathOf(chains, chain, from = 0) {
  const [, , , , repeats, , isGuessed] = chains[chain];
  let path = (repeats ? " (and deeper)" : "") + (isGuessed ? " (guessed)" : "");
  for (let at = chain; at && at !== from; at = chains[at][0]) path = chains[at][1] + path;
  return path;
}

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en");
}

/**
 * @param {number} change
 * @param {(amount: number) => string} format
 */
function formatChange(change, format = formatBytes) {
  return `${change < 0 ? "−" : change ? "+" : ""}${format(Math.abs(change))}`;
}

/**
 * @param {RetainerRow[]} rows
 * @param {Chain[]} chains
 */
function growRetainers(rows, chains) {
  /** @type {Retainer[]} */
  const retainers = [];
  for (const [above, chain, count, size, change, countChange, native, isEstimate] of rows) {
    const parent = retainers[above] ?? null;
    const label = parent ? pathOf(chains, chain, parent.chain).replace(/^ → /, "") : "all";
    const depth = parent ? parent.depth + 1 : 0;
    const [type, path] = [chains[chain][2], parent ? pathOf(chains, chain) : "all objects"];
    const amounts = { size, change, count, countChange, native, isEstimate };
    retainers.push({ parent, children: [], depth, chain, type, path, label, ...amounts });
    parent?.children.push(retainers[retainers.length - 1]);
  }
  for (const { children } of retainers) children.sort((a, b) => b.size - a.size);
  return retainers;
}

class RetainerLook {
  /** @type {((retainer: Retainer) => boolean) | null} */
  marks = null;

  /** @param {boolean} compares */
  constructor(compares) {
    this.compares = compares;
  }

  /**
   * @param {Retainer} retainer
   * @param {{zoomed: Retainer}} graph
   * @returns {[colour: string, strength: number]}
   */
  colourOf(retainer, { zoomed }) {
    const { type, change, size, chain } = retainer;
    if (this.marks?.(retainer)) return ["match", 1];
    const fading = this.marks || retainer.depth < zoomed.depth ? 0.4 : 1;
    const share = Math.min(Math.abs(change) / size, 1);
    if (this.compares && share < 0.005) return ["none", fading];
    if (this.compares) return [change > 0 ? "slower" : "faster", fading * (0.35 + 0.65 * share)];
    const strength = fading * (1 - (chain % 4) * 0.05);
    if (ROOTS.test(type)) return ["none", fading];
    if (CONTAINERS.test(type)) return ["standard", strength];
    if (PLAIN_DATA.test(type)) return ["library", strength];
    return [type.includes(".") ? "user" : "native", strength];
  }

  /** @param {{type: string, count: number}} holder */
  kindOf({ type, count }) {
    if (count > 1) return `${formatCount(count)} × ${type}`;
    return type === "root" ? "" : type;
  }

  /**
   * @param {Retainer} retainer
   * @param {Retainer} [bulk] the objects under it that have most of its size
   */
  remarkOn(retainer, bulk) {
    const { native, size, isEstimate } = retainer;
    const parts = [
      this.kindOf(retainer),
      bulk && `mostly ${this.kindOf(bulk)}`,
      native > size / 2 && `${formatBytes(native)} native`,
    ];
    return parts.filter(Boolean).join(", ") + (isEstimate ? " (estimate)" : "");
  }

  /**
   * @param {Retainer} retainer
   * @returns {[name: string, remark: string]}
   */
  labelOf(retainer) {
    const repeatsType = retainer.label === retainer.type;
    return repeatsType ? [this.kindOf(retainer), ""] : [retainer.label, this.kindOf(retainer)];
  }

  /**
   * @param {Retainer} retainer
   * @param {Retainer} root
   */
  describe(retainer, root) {
    const { path, size, change, countChange } = retainer;
    const lines = [
      make("div", "name", path),
      make("div", "", `${formatBytes(size)} retained · ${formatPercent(size / root.size)}`),
      make("div", "place", this.remarkOn(retainer)),
    ];
    const more = countChange ? `, ${formatChange(countChange, formatCount)} in count` : "";
    if (this.compares && change)
      lines.push(make("div", change > 0 ? "slower" : "faster", formatChange(change) + more));
    return lines;
  }

  nothing() {
    return "No objects were found.";
  }

  isCostly() {
    return false;
  }
}
