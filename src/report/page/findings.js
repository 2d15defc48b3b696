// The findings at the top of the page. They are about the whole recording.
/* exported fillFindings */

/**
 * @param {Capture} capture
 * @param {(finding: Finding) => void} onOpen
 */
function fillFindings({ findings, frames }, onOpen) {
  const items = findings.flatMap((finding) => {
    if (finding.frame < 0) return paragraphs(finding.text);
    const button = make("button", finding.pause ? "finding slower" : "finding", finding.text);
    const source = frames[finding.frame][3];
    button.title = finding.pause ? "Show that moment and its stack" : "Show that function";
    button.addEventListener("click", () => onOpen(finding));
    return [make("p", "", button, make("span", "source", source ?? ""))];
  });
  byId("findings", HTMLElement).append(...items);
  byId("findings", HTMLElement).hidden = !items.length;
}
