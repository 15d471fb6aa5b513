// Numbers sort by value ("0.5 ± 0.1" by its mean), before text; empty cells always come last.
function compareCells(a, b, direction) {
  if (!a || !b) return !a - !b;
  const [x, y] = [parseFloat(a), parseFloat(b)];
  if (isNaN(x) && isNaN(y)) return direction * a.localeCompare(b, "en", { numeric: true });
  return direction * (isNaN(x) - isNaN(y) || x - y);
}

const every = (selector, within = document) => [...within.querySelectorAll(selector)];
const [chooser, filter] = ["case", "filter"].map((id) => document.getElementById(id));
const tables = every("details");

function sort(heading, direction) {
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
  const [body] = heading.closest("table").tBodies;
  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const sign = direction === "ascending" ? 1 : -1;
  body.append(...[...body.rows].sort((a, b) => compareCells(text(a), text(b), sign)));
}

// "d = 2" is one word, and a number matches whole: it finds neither d = 256 nor seed = 2.
const compact = (text) => text.toLowerCase().replace(/\s*=\s*/g, "=");
function pattern(word) {
  const start = /^\d/.test(word) ? "(?<![\\d.])" : word.includes("=") ? "(?<![a-z])" : "";
  return new RegExp(start + word.replace(/\W/g, "\\$&") + (/\d$/.test(word) ? "(?![\\d.])" : ""));
}

function narrow() {
  const chosen = chooser.value;
  const words = compact(filter.value).split(/[\s,]+/).map(pattern);
  for (const part of every("[data-case]")) part.hidden = chosen && part.dataset.case !== chosen;
  // Rows about a data set alone belong to all of its cases, whatever their training.
  for (const row of every("[data-data]")) {
    row.hidden = chosen && !`${chosen}, `.startsWith(`${row.dataset.data}, `);
  }
  for (const table of tables) {
    const rows = every("tbody tr", table);
    for (const row of rows) {
      const cells = [...Object.values(row.dataset), ...[...row.cells].map((c) => c.textContent)];
      row.hidden ||= !words.every((word) => word.test(compact(cells.join(" "))));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    const all = `${rows.length} row${rows.length === 1 ? "" : "s"}`;
    table.querySelector(".count").textContent = shown < rows.length ? `${shown} of ${all}` : all;
    table.querySelector(".nothing").hidden = shown > 0;
  }
}

const headings = every("thead th");
for (const heading of headings) {
  const next = () => (heading.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending");
  heading.addEventListener("click", () => sort(heading, next()));
}
filter.addEventListener("input", narrow);
chooser.addEventListener("change", () => {
  narrow();
  document.querySelector("section[data-case]:not([hidden])").scrollIntoView();
});

// A link may lead away from the page, so its state goes into the history first.
function remember() {
  const sorts = headings.map((heading) => heading.getAttribute("aria-sort"));
  history.replaceState({ sorts, open: tables.map((table) => table.open), top: scrollY }, "");
}
addEventListener("click", remember);
addEventListener("beforeunload", remember);
// After Back, the browser restores the controls only once the scripts have run.
addEventListener("pageshow", () =>
  setTimeout(() => {
    narrow();
    const { sorts, open, top } = history.state ?? {};
    if (sorts?.length !== headings.length) return;
    sorts.forEach((direction, i) => direction && sort(headings[i], direction));
    open.forEach((wasOpen, i) => (tables[i].open = wasOpen));
    scrollTo(0, top);
  }),
);
narrow();

let folded = [];
addEventListener("beforeprint", () => {
  folded = every("details:not([open])");
  for (const table of folded) table.open = true;
});
addEventListener("afterprint", () => folded.forEach((table) => (table.open = false)));
