// Zoom and search for the SVG flame graph, which is complete without them.
(() => {
  // Positions are rounded in the file.
  const SLACK = 0.01;
  const NARROW = 20;
  const INVITATION = "Click a box to zoom, or here to search";
  const search = document.getElementById("search");
  const boxes = [...document.querySelectorAll("#frames svg")].map((element) => ({
    element,
    x: Number(element.getAttribute("x")),
    y: Number(element.getAttribute("y")),
    width: Number(element.getAttribute("width")),
    label: element.querySelector("text")?.textContent?.toLowerCase() ?? "",
  }));
  const [root] = boxes;
  if (!root || !search) return;

  /** @param {typeof root} chosen */
  const zoom = (chosen) => {
    const scale = root.width / chosen.width;
    const middle = chosen.x + chosen.width / 2;
    for (const { element, x, y, width } of boxes) {
      const above = y < chosen.y && x < middle && middle < x + width;
      const below =
        y >= chosen.y && x > chosen.x - SLACK && x + width < chosen.x + chosen.width + SLACK;
      element.classList.toggle("outside", !above && !below);
      element.classList.toggle("narrow", !above && width * scale < NARROW);
      element.setAttribute("x", String(root.x + (above ? 0 : (x - chosen.x) * scale)));
      element.setAttribute("width", String(above ? root.width : width * scale));
    }
  };

  const find = () => {
    const text = prompt("Search for")?.toLowerCase();
    let covered = 0;
    let end = 0;
    // Callers come before their callees, so a match inside a match adds nothing.
    for (const { element, x, width, label } of boxes) {
      const matches = element.classList.toggle("match", Boolean(text && label.includes(text)));
      if (!matches || x < end - SLACK) continue;
      covered += width;
      end = x + width;
    }
    search.textContent = text ? `${((100 * covered) / root.width).toFixed(1)}% match` : INVITATION;
  };

  for (const box of boxes) box.element.addEventListener("click", () => zoom(box));
  search.textContent = INVITATION;
  search.addEventListener("click", find);
  addEventListener("keydown", ({ key }) => (key === "/" ? find() : key === "Escape" && zoom(root)));
})();
