// Ticking the rows of a list: one, a range with Shift, the whole page, or all that match.
let lastTicked;

document.addEventListener("click", ({ target, shiftKey }) => {
  const form = target.closest("form.picking");
  if (!form || !target.matches("[type=checkbox]")) return;
  const rows = [...form.querySelectorAll("td.pick input")];
  const [page, all] = [form.querySelector("th.pick input"), form.elements.all];
  if (target === page || (target === all && all.checked)) {
    for (const row of rows) row.checked = target.checked;
  } else if (shiftKey && rows.includes(target) && rows.includes(lastTicked)) {
    const [first, last] = [rows.indexOf(lastTicked), rows.indexOf(target)].sort((a, b) => a - b);
    for (const row of rows.slice(first, last + 1)) row.checked = target.checked;
  }
  lastTicked = target;
  const ticked = rows.filter((row) => row.checked).length;
  page.checked = ticked === rows.length;
  page.indeterminate = ticked > 0 && !page.checked;
  if (all) all.checked &&= page.checked;
  form.querySelector("output").value = `${all?.checked ? "All" : ticked} selected`;
});
