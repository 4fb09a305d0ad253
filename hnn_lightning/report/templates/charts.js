// Charts, which Vega-Lite draws from the visible data points.

const EMBED_OPTIONS = { actions: false, renderer: "svg", mode: "vega-lite", logLevel: 1 }; // 1: errors only
const vegaViews = [];

// The counterpart of Chart.build_spec in Python.
function buildSpec(chart, points) {
  const values = structuredClone(points.slice(0, chart.max_visible_points).map((point) => point.datum));
  const series = [...new Set(values.map((datum) => datum.series))];
  return { ...structuredClone(chart.spec), data: { values }, params: [{ name: "visible_series", value: series }] };
}

// An HTML legend wraps at any width, whereas Vega's is cut off. Pointing at an entry dims the others.
function createLegend(chart, points, plot) {
  const encoding = (chart.spec.layer ?? [chart.spec]).map((layer) => layer.encoding).find((channels) => channels.shape?.legend);
  if (!encoding) return null;
  const visibleSeries = new Set(points.slice(0, chart.max_visible_points).map((point) => point.datum.series));
  const highlightSeries = (label) => {
    for (const mark of plot.querySelectorAll(".role-mark > *")) {
      const series = mark.__data__.datum?.series; // Vega's scenegraph item
      mark.classList.toggle("dimmed", Boolean(label && series) && series !== label);
    }
  };
  const entries = encoding.color.scale.domain.map((label, index) => {
    const colour = encoding.color.scale.range[index];
    const marker = svg("path", { d: encoding.shape.scale.range[index], fill: colour });
    const symbol = svg("svg", { viewBox: "-1.4 -1.4 2.8 2.8" }, marker);
    return visibleSeries.has(label) && html("li", { onpointerenter: () => highlightSeries(label), onclick: () => highlightSeries(label) }, symbol, html("span", {}, label));
  });
  return html("ul", { class: "legend", onmouseleave: () => highlightSeries(null) }, entries);
}

function createChartCard(chart, points, hiddenCount) {
  const plot = html("div", { class: "plot" });
  const legend = createLegend(chart, points, plot);
  const exportSvg = async () => {
    const { view: vegaView } = await vegaEmbed(html("div"), buildSpec(chart, points), EMBED_OPTIONS);
    downloadFile(`${chart.id}${formatSelectionSuffix()}.svg`, await vegaView.toSVG());
  };
  // Deferred, because the width is known only once the card is in the document. The chart is laid
  // out for that width rather than scaled, so that text keeps its size.
  plot.draw = async () => {
    const { title, ...spec } = buildSpec(chart, points);
    const patch = (compiled) => ({ ...compiled, ...(legend && { legends: [] }), autosize: { type: "fit-x", contains: "padding" } });
    const { view: vegaView } = await vegaEmbed(plot, { ...spec, width: plot.clientWidth }, { ...EMBED_OPTIONS, patch });
    // A modal dialog is in the top layer, and would cover a tooltip outside it.
    plot.onpointerenter = plot.onpointermove = () => {
      const tooltip = document.getElementById("vg-tooltip-element");
      const container = plot.closest("dialog") ?? document.body;
      if (tooltip && tooltip.parentNode !== container) container.append(tooltip);
    };
    vegaView.addEventListener("click", (_, item) => {
      const datum = item?.datum ?? {};
      if (datum.job_id) openJob(datum.job_id);
    });
    vegaViews.push(vegaView);
  };
  const expandFamily = () => setUrlState("expand", [...urlState.getAll("expand"), chart.family]);
  const expandButton = hiddenCount > 0 && createButton(`Show ${hiddenCount} more like this`, expandFamily);
  const toolbar = createToolbar(chart.title, createActions(createButton("SVG", exportSvg)));
  return html("figure", { class: "card", "data-name": chart.id }, toolbar, plot, legend, createNote(chart.note), expandButton);
}

function createChartCards(charts, includesPoint = (point) => isVisible(point.visibility)) {
  const candidates = charts.filter((chart) => chart.points.some(includesPoint) && !getSelectedValue(chart.x_key));
  const getFamily = (chart) => chart.family;
  return candidates.map((chart) => {
    const family = candidates.filter((other) => getFamily(other) === getFamily(chart));
    const position = family.indexOf(chart) + 1;
    const visibleCount = urlState.getAll("expand").includes(chart.family) ? Infinity : chart.max_visible_charts;
    if (position > visibleCount) return null;
    const hiddenCount = position === visibleCount ? family.length - position : 0;
    return createChartCard(chart, chart.points.filter(includesPoint), hiddenCount);
  });
}

// The curves of the training runs that these jobs use.
function createTrainingCards(jobIds) {
  const trainingIds = new Set(jobIds.map((jobId) => pageData.jobs[jobId]).map((job) => job.training_id));
  return createChartCards(pageData.training, (point) => trainingIds.has(point.datum.training_id));
}

async function drawCharts(container) {
  for (const plot of container.querySelectorAll(".plot")) {
    if (plot.isConnected) await plot.draw();
    await new Promise((resolve) => setTimeout(resolve)); // yield, so that the page stays responsive
  }
}
