// Filter and sort the rows of a table by value.

// Predicates on the result of compareValues. The result of "!=" is negated over all its operands.
const OPERATORS = {
  "=": (order) => order === 0,
  "!=": (order) => order === 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};
const collator = new Intl.Collator("en", { numeric: true });

// The number in "98.1", "98.1 ± 0.2" or at the start of "[-1.5, +0.3]"; NaN for other text.
function parseLeadingNumber(text) {
  return Number(text.match(/^\[?([-+]?[\d.]+(?:e[-+]?\d+)?)(?:$|, | ± )/)?.[1] ?? NaN);
}

// Compares cells, settings and filter operands. Numbers sort before other text.
function compareValues(a, b) {
  const [x, y] = [a, b].map(parseLeadingNumber);
  if (!isNaN(x) && !isNaN(y)) return x - y;
  return isNaN(x) - isNaN(y) || collator.compare(a.toLowerCase(), b.toLowerCase());
}

const splitTerms = (filter) => filter.toLowerCase().replace(/\s*(!=|<=|>=|[=<>])\s*/g, "$1").replace(/\s+%/g, "%").split(/\s+/).filter(Boolean);
const splitTerm = (term) => term.match(/^([^=!<>]+)(=|!=|<=|>=|<|>)(.*)$/)?.slice(1) ?? [];

// The column that is named `key`, or else whose name starts with that word; -1 if there is none.
function findColumn(table, key) {
  const names = table.header.map((name) => name.toLowerCase());
  return names.includes(key) ? names.indexOf(key) : names.findIndex((name) => name.split(/[\s,]/)[0] === key);
}

// Returns a predicate on rows. A term is a whole word or value of any cell, or a column or setting
// with an operator and operands, as in noise<0.1 or model=hnn,factored.
function parseFilterTerm(table, term) {
  const [key, operator, operandText] = splitTerm(term);
  if (!key) {
    const splitWords = (cell) => [cell, ...cell.split(/[\s,;:()]+/)];
    return (row) => row.cells.flatMap(splitWords).some((word) => compareValues(word, term) === 0);
  }
  const column = findColumn(table, key);
  const percentSuffix = table.header[column]?.endsWith("%") ? "" : "e-2";
  const operands = operandText.replace(/(?<=\d)%/g, percentSuffix).match(/\[[^\]]*\]|[^,]+/g) ?? [];
  if (!operands.length) return () => true;
  // A cell may hold a display name, so the job's own setting counts too.
  const getValues = (row) => {
    const job = pageData.jobs[row.job_id];
    const cell = row.cells[column];
    if (key === "tags" && cell) return cell.split(",");
    return cell === "" ? [] : [cell, job?.settings[key]];
  };
  const normaliseList = (text) => text.replace(/(?<=,) /g, "");
  const matchesOperand = (value, operand) =>
    isNaN(parseLeadingNumber(value)) === isNaN(parseLeadingNumber(operand)) && OPERATORS[operator](compareValues(value, operand));
  const matchesValue = (value) => value && operands.some((operand) => matchesOperand(normaliseList(value), normaliseList(operand)));
  return (row) => getValues(row).some(matchesValue) !== (operator === "!=");
}

// Why `filter` may have matched no row.
function formatFilterHint(table, filter) {
  const isKnown = (key) => findColumn(table, key) >= 0 || Object.values(pageData.jobs).some((job) => key in job.settings);
  const unknownKey = splitTerms(filter).map((term) => splitTerm(term)[0]).find((key) => key && !isKnown(key));
  return unknownKey ? `No column or setting is named ${unknownKey}.` : "Try a whole word, or terms such as model=hnn accuracy>90%.";
}

// `sortOrder` is "+" or "-" followed by a column's name.
function filterAndSortRows(table, candidates, filter, sortOrder) {
  const predicates = splitTerms(filter).map((term) => parseFilterTerm(table, term));
  const rows = candidates.filter((row) => predicates.every((predicate) => predicate(row)));
  const column = table.header.indexOf(sortOrder.slice(1));
  if (column >= 0) {
    const getText = (row) => row.cells[column];
    const direction = sortOrder[0] === "-" ? -1 : 1;
    // Empty cells come last in both directions.
    rows.sort((a, b) => !getText(a) - !getText(b) || direction * compareValues(getText(a), getText(b)));
  }
  return rows;
}
