"use strict";

const filter = document.getElementById("filter");

// `python=3.1` must not find 3.10, nor `node1` node10. So a term that is a whole word somewhere matches only whole words.
function matcher(term, cells) {
  const isWhole = cells.some((words) => words.includes(term));
  return (words) => words.some((word) => (isWhole ? word === term : word.includes(term)));
}

function applyFilter() {
  const cells = [...document.querySelectorAll("aside[data-words]")].map((cell) => cell.dataset.words.toLowerCase().split(" "));
  const matchers = filter.value.toLowerCase().split(/\s+/).filter(Boolean).map((term) => matcher(term, cells));
  const kept = cells.map((words) => matchers.every((matches) => matches(words)));
  for (const element of document.querySelectorAll("[data-cell]")) {
    element.classList.toggle("filtered", !kept[element.dataset.cell]);
  }
  document.getElementById("matches").value = matchers.length ? `${kept.filter(Boolean).length} of ${kept.length}` : "";
}

let sorted = null;

function sortBy(heading, descending) {
  const table = heading.closest("table");
  const isNumber = heading.classList.contains("number");
  descending ??= heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
  sorted = { column: heading.cellIndex, descending };
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = isNumber ? (a, b) => a.dataset.sort - b.dataset.sort : (a, b) => collator.compare(a.textContent, b.textContent);
  const rows = [...table.tBodies[0].rows];
  rows.sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex]) * (descending ? -1 : 1));
  table.tBodies[0].append(...rows);
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
}

function addSortButtons(page) {
  for (const heading of page.querySelectorAll(".sortable th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
  }
}

filter.hidden = false;
filter.addEventListener("input", applyFilter);
addSortButtons(document);
document.addEventListener("click", ({ target }) => target.closest(".sortable th button") && sortBy(target.closest("th")));

// A served page takes on a newer copy of itself while its run builds.
document.addEventListener("refreshing", ({ detail }) => addSortButtons(detail));
document.addEventListener("refreshed", () => {
  applyFilter();
  if (sorted) sortBy(document.querySelector(".sortable thead tr").cells[sorted.column], sorted.descending);
});
