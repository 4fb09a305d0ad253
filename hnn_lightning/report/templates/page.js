// The page's layout: the conclusions, each protocol's results, the training curves and the jobs.

const MAX_CONCLUSION_CARDS = 2; // of a section; more become one table
const RESIZE_DEBOUNCE_MS = 150;
const main = document.querySelector("main");
const dialog = document.getElementById("job");

const openJob = (jobId) => setUrlState("job", [jobId]);
const createJobLink = (jobId, text) => createButton(text, () => openJob(jobId), { class: "link", title: "Open this job" });

const createCauseList = (causes) =>
  causes.length > 0 && html("ul", {}, causes.map(([text, jobId]) => html("li", {}, text, " ", createJobLink(jobId, "Open"))));

function createConclusionCard(conclusion) {
  const paths = conclusion.weights_paths.map((path) => html("code", {}, path));
  const weights = paths.length ? ["Its weights: ", paths] : "It needs no weights.";
  return html(
    "div",
    { class: "conclusion" },
    html("p", {}, html("b", {}, `${conclusion.condition}: `), conclusion.summary),
    conclusion.caveats && html("div", { class: "warning" }, conclusion.caveats, createCauseList(conclusion.causes)),
    html("p", { class: "note" }, weights, " ", createJobLink(conclusion.job_id, "Open its job")),
  );
}

const listVisibleConclusions = (view) => view.conclusions.filter((conclusion) => isVisible(conclusion.visibility));

function createConclusions(section, view) {
  const conclusions = listVisibleConclusions(view);
  // The overview counts all models and test conditions.
  const isUnfiltered = view.conclusions.every((conclusion) => isVisible({ ...conclusion.visibility, excluded_models: [] }));
  const overview = isUnfiltered && view.overview && html("p", { class: "conclusion" }, view.overview);
  return [
    html("h3", {}, section.protocol),
    createNote(section.description),
    conclusions.length > MAX_CONCLUSION_CARDS ? [overview, createTableCard(view.conclusion_table)] : conclusions.map(createConclusionCard),
    section.warning && html("p", { class: "warning" }, section.warning, " A table below has the details."),
  ];
}

function createResults(section, view, sectionIndex) {
  return createCardGrid(pageData.sections.length > 1 ? section.protocol : "Results", `results-${sectionIndex}`, [
    createChartCards([...view.charts, ...section.charts]),
    view.tables.map(createTableCard),
    createMatchesCard(section, sectionIndex),
    section.tables.map(createTableCard),
  ]);
}

function createCardGrid(title, id, cards) {
  const grid = html("div", { class: "grid" }, cards);
  return grid.childElementCount > 0 && html("section", { id }, html("h2", {}, title), grid);
}

function createSectionLink([text, query]) {
  const target = main.querySelector(query);
  const goToSection = () => {
    target.querySelector("input, button").focus({ preventScroll: true });
    scrollBy(0, target.getBoundingClientRect().top - getStickyHeight());
  };
  return target && createButton(text, goToSection);
}

function getStickyHeight() {
  const form = document.getElementById("selection");
  return getComputedStyle(form).position === "sticky" ? form.offsetHeight : 0;
}

function renderMain() {
  const selected = pageData.sections
    .map((section, index) => [section, section.views[getSelectedMetric()], index])
    .filter(([, view]) => view && listVisibleConclusions(view).length);
  const visibleJobIds = pageData.job_table.rows.filter((row) => isVisible(row.visibility)).map((row) => row.job_id);
  const conclusions = selected.map(([section, view]) => createConclusions(section, view));
  const placeholder = pageData.sections.length ? "No finished job matches this selection." : "No job has finished yet.";
  const focusedId = document.activeElement.id;
  for (const vegaView of vegaViews.splice(0)) vegaView.finalize();
  main.style.minHeight = `${main.offsetHeight}px`; // keeps the scroll position until the charts are drawn
  main.replaceChildren();
  populateElement(main, {}, [
    html("section", { id: "conclusions" }, html("h2", {}, "Conclusion"), conclusions.length ? conclusions : html("p", {}, placeholder)),
    selected.map(([section, view, index]) => createResults(section, view, index)),
    createCardGrid("Training", "training", createTrainingCards(visibleJobIds)),
    createCardGrid("All jobs", "all-jobs", createTableCard(pageData.job_table)),
  ]);
  main.querySelectorAll(".scroll").forEach(pinLabelColumns);
  const navigation = [["Results", "[id^=results]"], ["Training", "#training"], ["Jobs", "#all-jobs"]];
  document.getElementById("navigation").replaceChildren(...navigation.map(createSectionLink).filter(Boolean));
  document.getElementById("selection").replaceChildren(html("div", {}, createSelectionControls()));
  document.getElementById(focusedId)?.focus({ preventScroll: true });
}

function createPropertyTable(properties) {
  const createRow = ([name, value]) => html("tr", {}, html("th", { scope: "row" }, name), html("td", {}, value));
  return html("table", { class: "properties" }, Object.entries(properties).map(createRow));
}

function renderJobDialog() {
  const jobId = urlState.get("job");
  if (!Object.hasOwn(pageData.jobs, jobId)) return dialog.close();
  const job = pageData.jobs[jobId];
  dialog.replaceChildren(...dialog.querySelectorAll("#vg-tooltip-element"));
  populateElement(dialog, {}, [
    html("div", { class: "toolbar" }, html("h2", {}, job.name), createActions(createButton("Close", () => dialog.close()))),
    createPropertyTable(job.properties),
    createExampleFigures(job),
    html("div", { class: "grid" }, createTrainingCards([jobId])),
    html("h3", {}, "Log"),
    html("pre", {}, job.log || "The log is empty."),
    html("h3", {}, "Settings"),
    createPropertyTable(job.settings),
  ]);
  if (!dialog.open) dialog.showModal();
}

let renderedWidth;
let renderedSelection;
let mainChartsDrawn; // a promise
let renderCount = 0;
let restorePosition = loadPosition();

// Opening or closing a job does not render the page behind the dialog again.
async function renderPage() {
  const renderId = ++renderCount;
  readUrlState();
  const selection = new URLSearchParams(urlState);
  selection.delete("job");
  const isStale = renderedWidth !== innerWidth || renderedSelection !== String(selection);
  document.body.ariaBusy = "true";
  if (isStale) renderMain();
  renderedWidth = innerWidth;
  renderedSelection = String(selection);
  if (isStale) mainChartsDrawn = drawCharts(main);
  if (restorePosition) {
    await mainChartsDrawn; // the page has its full height only then
    restorePosition?.();
    restorePosition = null;
  }
  renderJobDialog();
  if (dialog.open) await drawCharts(dialog);
  await mainChartsDrawn;
  if (renderId === renderCount) {
    main.style.minHeight = "";
    document.body.ariaBusy = "false";
  }
}

let resizeTimer;
dialog.addEventListener("close", () => urlState.has("job") && setUrlState("job", []));
addEventListener("popstate", renderPage);
addEventListener("resize", () => {
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(() => renderedWidth !== innerWidth && renderPage(), RESIZE_DEBOUNCE_MS);
});
populateElement(document.getElementById("completeness"), {}, [createCauseList(pageData.causes)]);
renderPage();
