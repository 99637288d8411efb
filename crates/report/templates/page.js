const SHOWN_AT_FIRST = 15;

for (const groups of document.querySelectorAll(".groups")) {
  const table = groups.querySelector("table");
  const search = groups.querySelector("input");
  const rest = groups.appendChild(Object.assign(document.createElement("button"), { className: "rest" }));
  let limit = SHOWN_AT_FIRST;

  // A group also matches by the names folded under it.
  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const isMatch = (name) => words.every((word) => name.textContent.toLowerCase().includes(word));
    let matches = 0;
    for (const body of table.tBodies) {
      const matched = [...body.querySelectorAll("bdi")].some(isMatch);
      matches += matched;
      body.hidden = !matched || matches > limit;
    }
    groups.querySelector("output").value = search.value ? `${matches} of ${table.tBodies.length} match` : "";
    rest.hidden = matches <= limit;
    rest.textContent = `Show all ${matches}`;
  };
  search.addEventListener("input", show);
  rest.addEventListener("click", () => {
    limit = Infinity;
    show();
  });

  for (const head of table.tHead.rows[0].cells) {
    head.querySelector("button")?.addEventListener("click", () => {
      const isName = head.cellIndex === 0;
      const isRising = head.hasAttribute("aria-sort") ? head.getAttribute("aria-sort") === "descending" : isName;
      table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", isRising ? "ascending" : "descending");
      const compare = (...bodies) => {
        const [a, b] = bodies.map((body) => body.rows[0].cells[head.cellIndex]);
        return isName ? a.textContent.localeCompare(b.textContent, "en", { numeric: true }) : a.dataset.key - b.dataset.key;
      };
      table.append(...[...table.tBodies].sort((a, b) => (isRising ? compare(a, b) : compare(b, a))));
      show();
    });
  }

  for (const { rows: [line, more] } of table.tBodies) {
    line.addEventListener("click", () => {
      more.hidden = !more.hidden;
      line.querySelector("button").setAttribute("aria-expanded", !more.hidden);
    });
  }
  show();
}
