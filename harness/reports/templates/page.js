const sortKey = (cell) => {
  const value = cell.dataset.value;
  return value === undefined ? cell.textContent.trim() : value === "" ? null : Number(value);
};

for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th");
    const before = heading.ariaSort;
    const descending = before ? before === "ascending" : heading.classList.contains("number");
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    for (const body of heading.closest("table").tBodies) {
      const rows = [...body.rows].filter((row) => !row.classList.contains("section"));
      rows.sort((one, other) => {
        const [a, b] = [one, other].map((row) => sortKey(row.cells[heading.cellIndex]));
        if (a === null || b === null) return (a === null) - (b === null);
        const order = typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true });
        return descending ? -order : order;
      });
      for (const row of rows) body.append(row);
    }
  });
}

for (const link of document.querySelectorAll("figure a")) {
  link.href = link.closest("figure").querySelector("img").src;
}
