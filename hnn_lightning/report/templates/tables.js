// Tables, which keep their row names in view, and export the displayed cells.

const EXPORT_FORMATS = { csv: "CSV", md: "Markdown", tex: "LaTeX" };
const MAX_LABEL_FRACTION = 0.5; // of a table's visible width, for the columns that do not scroll

// Returns a predicate on (row, column): whether that cell is the best of a ranking of several `rows`.
function findBestCells(rows) {
  const rankings = new Map();
  const getKey = (row, column) => `${column} ${row.ranking_id}`;
  for (const row of rows) {
    row.scores.forEach((score, column) => {
      if (score === null) return;
      const { best, count } = rankings.get(getKey(row, column)) ?? { best: -Infinity, count: 0 };
      rankings.set(getKey(row, column), { best: Math.max(best, score), count: count + 1 });
    });
  }
  return (row, column) => {
    const ranking = rankings.get(getKey(row, column));
    return ranking?.count > 1 && ranking.best === row.scores[column];
  };
}

// The counterpart of Table.render_exports in Python.
function exportTable(table, rows, columns, suffix) {
  const template = table.templates[suffix];
  const escapedRows = new Map(table.rows.map((row, index) => [row, template.rows[index]]));
  const isBest = findBestCells(rows);
  const selectColumns = (cells) => columns.map((column) => cells[column]);
  const header = template.header.map(([start, cells, separator, end]) => start + selectColumns(cells).join(separator) + end);
  const lines = rows.map((row) => {
    const cells = escapedRows.get(row).map((cell, column) => (isBest(row, column) ? template.bold_delimiters.join(cell) : cell));
    return template.row_delimiters.join(selectColumns(cells).join(template.separator));
  });
  downloadFile(`${table.id}${formatSelectionSuffix()}.${suffix}`, [...header, ...lines, template.footer].join(""));
}

// The label columns, as in "hnn outliers=5", for a table that is too narrow to pin them all.
function formatRowName(table, row) {
  const formatLabel = (text, column) => text && (column || !isNaN(text) ? `${table.header[column]}=${text}` : text);
  return row.cells.slice(0, table.label_count).map(formatLabel).filter(Boolean).join(" ");
}

// Pins the label columns while the others scroll. If they are too wide, the row names replace them.
function pinLabelColumns(container) {
  container.classList.remove("compact");
  const widths = [...container.querySelectorAll("th.label")].map((heading) => heading.getBoundingClientRect().width);
  let offset = 0;
  widths.forEach((width, column) => {
    container.style.setProperty(`--offset-${column}`, `${offset}px`);
    offset += width;
  });
  const isScrolling = container.scrollWidth > container.clientWidth;
  container.classList.toggle("compact", isScrolling && widths.length > 1 && offset > MAX_LABEL_FRACTION * container.clientWidth);
}

// A table is one tab stop. Up and down move the focus between rows, and left and right between headings.
function moveTableFocus(event) {
  const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const listButtons = (selector) => [...event.currentTarget.querySelectorAll(selector)].filter((button) => button.offsetParent);
  const headings = listButtons("th button");
  const isVertical = ["ArrowUp", "ArrowDown"].includes(event.key);
  const buttons = isVertical ? [headings[0], ...listButtons("td button")] : headings;
  if (!step || event.altKey || !(isVertical || headings.includes(event.target))) return;
  event.preventDefault();
  buttons[Math.max(0, buttons.indexOf(event.target)) + step]?.focus();
}

function createTableCard(table) {
  const columns = [...table.header.keys()].filter((column) => isVisible(table.column_visibilities[column]));
  const valueColumns = columns.filter((column) => Object.keys(table.column_visibilities[column].settings).length);
  const hasValue = (row) => columns.length === table.header.length || valueColumns.some((column) => row.cells[column]);
  const candidates = table.rows.filter((row) => isVisible(row.visibility) && hasValue(row));
  if (!candidates.length) return null;
  const filterKey = `filter:${table.id}`;
  const sortKey = `sort:${table.id}`;
  const getRows = () => filterAndSortRows(table, candidates, urlState.get(filterKey) ?? "", urlState.get(sortKey) ?? "");
  const getAttributes = (column) =>
    column < table.label_count
      ? { class: "label", style: `left: var(--offset-${column})` }
      : { class: table.alignments[column] === "r" && "number" };
  const body = html("tbody");
  const status = html("output");
  const headings = columns.map((column) => {
    const name = table.header[column];
    const toggleSort = () => updateState(sortKey, (urlState.get(sortKey) === `-${name}` ? "+" : "-") + name);
    return html("th", { ...getAttributes(column), scope: "col" }, createButton(name, toggleSort, { tabindex: -1 }));
  });
  const hasRowNames = table.label_count > 1;
  const head = html("thead", {}, html("tr", {}, hasRowNames && html("th", { class: "row-name" }), headings));
  const container = html("div", { class: "scroll", tabindex: 0, onkeydown: moveTableFocus }, html("table", {}, head, body));

  function updateState(key, value) {
    setUrlState(key, [value], { replace: true });
    renderRows();
    pinLabelColumns(container);
  }

  function renderRows() {
    const rows = getRows();
    const isBest = findBestCells(rows);
    const createLink = (row, text) => (row.job_id ? html("button", { class: "link", tabindex: -1 }, text) : text);
    const createCell = (row, column) => {
      let content = row.cells[column];
      if (column === 0) content = createLink(row, content);
      else if (isBest(row, column)) content = html("b", {}, content);
      return html("td", getAttributes(column), content);
    };
    const createRow = (row) => {
      const onclick = (event) => {
        if (!row.job_id || (event.detail && !getSelection().isCollapsed)) return; // a drag selects text
        [...event.currentTarget.querySelectorAll("button")].find((button) => button.offsetParent).focus({ preventScroll: true });
        openJob(row.job_id);
      };
      const name = hasRowNames && html("td", { class: "row-name" }, createLink(row, formatRowName(table, row)));
      return html("tr", { class: row.css_class, onclick }, name, columns.map((column) => createCell(row, column)));
    };
    body.replaceChildren(...rows.map(createRow));
    const filter = urlState.get(filterKey);
    status.value = filter ? `${rows.length} of ${candidates.length}${rows.length ? "" : `. ${formatFilterHint(table, filter)}`}` : "";
    columns.forEach((column, index) => {
      const name = table.header[column];
      headings[index].ariaSort = { [`-${name}`]: "descending", [`+${name}`]: "ascending" }[urlState.get(sortKey)] ?? null;
    });
  }

  const filterInput = html("input", {
    type: "search",
    value: urlState.get(filterKey),
    placeholder: "Filter: model=hnn noise<0.1",
    "aria-label": `Filter the rows of ${table.title}`,
    oninput: (event) => updateState(filterKey, event.target.value),
  });
  const exportButtons = Object.entries(EXPORT_FORMATS).map(([suffix, name]) =>
    createButton(name, () => exportTable(table, getRows(), columns, suffix)),
  );
  renderRows();
  const toolbar = createToolbar(table.title, filterInput, status, createActions(exportButtons));
  return html("div", { class: "card wide", id: table.id }, toolbar, container, createNote(table.note));
}
