// Numbers sort by value ("0.5 ± 0.1" by its mean), before text; empty cells always come last.
function compareCells(a, b, direction) {
  if (!a || !b) return !a - !b;
  const [x, y] = [parseFloat(a), parseFloat(b)];
  if (isNaN(x) && isNaN(y)) return direction * a.localeCompare(b, "en", { numeric: true });
  return direction * (isNaN(x) - isNaN(y) || x - y);
}

const every = (selector, within = document) => [...within.querySelectorAll(selector)];
const rowsOf = (part) => every("tbody tr:not(.group)", part);

for (const heading of every("thead th")) {
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const text = (row) => row.cells[heading.cellIndex].textContent.trim();
    for (const body of heading.closest("table").tBodies) {
      body.append(...rowsOf(body).sort((a, b) => compareCells(text(a), text(b), direction)));
    }
  });
}

const [chooser, filter] = ["case", "filter"].map((id) => document.getElementById(id));

function narrow() {
  // A data set's own rows also belong to its cases with other training settings.
  const chosen = (title) => !chooser.value || `${chooser.value}, `.startsWith(`${title}, `);
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const part of every("[data-case]")) part.hidden = !chosen(part.dataset.case);
  for (const table of every("details")) {
    for (const body of every("tbody", table)) {
      for (const row of rowsOf(body)) {
        const cells = [body.dataset.case, ...[...row.cells].map((cell) => cell.textContent)];
        const text = cells.join(" ").toLowerCase();
        row.hidden = body.hidden || !words.every((word) => text.includes(word));
      }
      body.hidden = rowsOf(body).every((row) => row.hidden);
    }
    const [all, shown] = [rowsOf(table).length, rowsOf(table).filter((row) => !row.hidden).length];
    const rows = `${all} row${all === 1 ? "" : "s"}`;
    table.querySelector(".count").textContent = shown < all ? `${shown} of ${rows}` : rows;
    table.querySelector(".nothing").hidden = shown > 0;
  }
}

filter.addEventListener("input", narrow);
chooser.addEventListener("change", () => {
  narrow();
  document.querySelector("section[data-case]:not([hidden])").scrollIntoView();
});
// After Back, the browser restores the controls only once the scripts have run.
addEventListener("pageshow", () => setTimeout(narrow));
narrow();

let folded = [];
addEventListener("beforeprint", () => {
  folded = every("details:not([open])");
  for (const table of folded) table.open = true;
});
addEventListener("afterprint", () => folded.forEach((table) => (table.open = false)));
