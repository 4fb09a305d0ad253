// Drawings of example pairs, from the panel coordinates that job_details.py computes.

const MATCH_LEGEND =
  "Correct: solid blue, between dots. Incorrect: dashed orange, between crosses. Unmatched or without ground truth: hollow.";
const LAYOUT_LEGEND =
  "Nodes are laid out so that true matches have the same position on both sides, and grey polygons are hyperedges. " +
  "Correct: blue dots. Incorrect: dashed orange, between crosses. Unmatched or without ground truth: hollow.";
const CORRECT_COLOUR = "#0072b2";
const INCORRECT_COLOUR = "#d55e00";
const PANEL_GAP = 24; // SVG units
const MAX_MATCH_LINES = 40; // of each colour

function drawPanelBackground(panel, centreX) {
  const [width, height] = pageData.panel_size;
  const hasImage = panel.image_index !== null;
  const panelCorners = [[-width / 2, -height / 2], [width / 2, height / 2]];
  const [[left, top], [right, bottom]] = hasImage ? panel.image_corners : panelCorners;
  const box = { x: centreX + left, y: top, width: right - left, height: bottom - top };
  const href = hasImage && `data:image/jpeg;base64,${pageData.images[panel.image_index]}`;
  return hasImage ? svg("image", { ...box, href, opacity: 0.75, preserveAspectRatio: "none" }) : svg("rect", { ...box, fill: "#f1f3f6" });
}

function drawHyperedges(panel, centreX) {
  const style = { fill: "#555", stroke: "#555", transform: `translate(${centreX})` };
  const opacities = { "fill-opacity": panel.hyperedge_opacity / 8, "stroke-opacity": panel.hyperedge_opacity };
  return svg("g", { ...style, ...opacities }, panel.hyperedges.map((outline) => svg("polygon", { points: outline.join(" ") })));
}

// A white outline keeps the path visible on dark images.
function drawOutlinedPath(d, colour, width, dashes) {
  return [
    svg("path", { d, stroke: "white", "stroke-width": width + 1.6, fill: "none", opacity: 0.85 }),
    svg("path", { d, stroke: colour, "stroke-width": width, "stroke-dasharray": dashes, fill: "none" }),
  ];
}

function drawExample(example) {
  const [width, height] = pageData.panel_size;
  const centres = [width / 2, 1.5 * width + PANEL_GAP];
  const [source, target] = example.panels.map((panel, index) => panel.points.map(([x, y]) => [centres[index] + x, y]));
  const radius = Math.max(2, Math.min(7, (example.is_layout ? 50 : 32) / Math.sqrt(target.length)));
  const drawDot = ([cx, cy], fill, stroke) => svg("circle", { cx, cy, r: radius, fill, stroke, "stroke-width": radius / 4 });
  const formatCross = ([x, y]) =>
    `M${x - radius},${y - radius}l${2 * radius},${2 * radius}m0,${-2 * radius}l${-2 * radius},${2 * radius}`;
  const formatLines = (matches) => {
    const stride = Math.ceil(matches.length / MAX_MATCH_LINES);
    return matches.filter((_, index) => index % stride === 0).map(([i, j]) => `M${source[i]}L${target[j]}`).join("");
  };
  const getEndpoints = (matches) => matches.flatMap(([i, j]) => [source[i], target[j]]);
  const viewBox = `0 ${-height / 2} ${2 * width + PANEL_GAP} ${height}`;
  return svg(
    "svg",
    { viewBox, role: "img", "aria-label": example.caption },
    example.panels.map((panel, index) => drawPanelBackground(panel, centres[index])),
    example.panels.map((panel, index) => drawHyperedges(panel, centres[index])),
    [...source, ...target].map((position) => drawDot(position, "white", "#777")),
    !example.is_layout && drawOutlinedPath(formatLines(example.correct_matches), CORRECT_COLOUR, radius / 3),
    drawOutlinedPath(formatLines(example.incorrect_matches), INCORRECT_COLOUR, radius / 2, "10 6"),
    getEndpoints(example.correct_matches).map((position) => drawDot(position, CORRECT_COLOUR, "white")),
    drawOutlinedPath(getEndpoints(example.incorrect_matches).map(formatCross).join(""), INCORRECT_COLOUR, radius / 1.6),
  );
}

function createExampleFigure(example) {
  const toggleZoom = () => (zoomButton.ariaPressed = String(figure.classList.toggle("enlarged")));
  const attributes = { class: "zoom", "aria-label": `Enlarge: ${example.caption}`, "aria-pressed": "false" };
  const zoomButton = createButton(drawExample(example), toggleZoom, attributes);
  const names = html("div", { class: "names" }, example.panels.map((panel) => html("span", {}, panel.name)));
  const figure = html("figure", {}, names, zoomButton, html("figcaption", {}, example.caption));
  return figure;
}

function createExampleFigures(job) {
  if (!job.examples.length) return null;
  const legend = job.examples.some((example) => example.is_layout) ? LAYOUT_LEGEND : MATCH_LEGEND;
  return [html("div", { class: "examples" }, job.examples.map(createExampleFigure)), createNote(legend)];
}

function createMatchesCard(section, sectionIndex) {
  const candidates = section.example_jobs.filter((exampleJob) => isVisible(exampleJob.visibility));
  if (!candidates.length) return null;
  const key = `matches:${sectionIndex}`;
  const labels = candidates.map((exampleJob) => exampleJob.label);
  const exampleJob = candidates[Math.max(0, labels.indexOf(urlState.get(key)))];
  const dropdown = createDropdown("of", key, labels.map((label) => [label, label]), exampleJob.label);
  const toolbar = createToolbar("Matches", dropdown, createJobLink(exampleJob.job_id, "Open this job"));
  return html("div", { class: "card wide matches" }, toolbar, createExampleFigures(pageData.jobs[exampleJob.job_id]));
}
