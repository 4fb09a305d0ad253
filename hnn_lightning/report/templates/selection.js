// The reader's selection. It is stored in the URL fragment, so it survives a reload and Back.

let urlState;

function readUrlState() {
  urlState = new URLSearchParams(location.hash.slice(1));
}

// With `replace`, there is no new history entry and the page is not rendered again.
function setUrlState(key, values, { replace = false } = {}) {
  urlState.delete(key);
  for (const value of values) if (value !== "") urlState.append(key, value);
  if (replace) history.replaceState(null, "", `#${urlState}`);
  else pushUrlState(urlState);
}

// Assigning an empty `location.hash` would scroll to the top.
function pushUrlState(state) {
  history.pushState(null, "", `#${state}`);
  renderPage();
}

// `options` are [value, text] pairs.
const findOption = (options, value) => options.find(([candidate]) => candidate === value)?.[0];
const isModelSelected = (model) => !urlState.getAll("hide").includes(model);
const getSelectedMetric = () => findOption(pageData.metrics, urlState.get("metric")) ?? pageData.metrics[0][0];
const isValueSelected = (key, values) => ["", values].flat().includes(getSelectedValue(key));

// "" means all values.
function getSelectedValue(key) {
  const selector = urlState.has(key) && pageData.selectors[key];
  return (selector && findOption(selector.options, urlState.get(key))) || "";
}

// See Visibility in visibility.py.
function isVisible(visibility) {
  const isSelected = ([key, value]) => (key === "model" ? isModelSelected(value) : isValueSelected(key, value));
  return (
    Object.entries(visibility.settings).every(isSelected) &&
    visibility.required_models.every(isModelSelected) &&
    !visibility.excluded_models.some(isModelSelected)
  );
}

function createDropdown(label, key, options, selectedValue) {
  const onchange = (event) => setUrlState(key, [event.target.value]);
  const items = options.map(([value, text]) => html("option", { value, selected: value === selectedValue }, text));
  return html("label", {}, html("span", {}, label), html("select", { onchange, id: `select-${key}` }, items));
}

function createModelCheckbox([model, label], index) {
  const checked = isModelSelected(model);
  const otherHidden = urlState.getAll("hide").filter((other) => other !== model);
  const onchange = () => setUrlState("hide", isModelSelected(model) ? [...otherHidden, model] : otherHidden);
  return html("label", {}, html("input", { type: "checkbox", id: `model-${index}`, checked, onchange }), label);
}

function createSelectionControls() {
  const checkboxes = pageData.models.map(createModelCheckbox);
  const dropdowns = Object.entries(pageData.selectors).map(([key, selector]) =>
    createDropdown(selector.label, key, [["", "all"], ...selector.options], getSelectedValue(key)),
  );
  return [
    checkboxes.length > 1 && html("fieldset", {}, html("legend", {}, "Models"), checkboxes),
    dropdowns,
    createDropdown("Metric", "metric", pageData.metrics, getSelectedMetric()),
    createButton("Reset", () => pushUrlState(""), { class: "link", id: "reset" }),
  ];
}

// The selection, as a suffix for the names of exported files.
function formatSelectionSuffix() {
  const allModels = pageData.models.map(([model]) => model);
  const models = allModels.every(isModelSelected) ? [] : allModels.filter(isModelSelected);
  const keys = Object.keys(pageData.selectors).filter((key) => key !== "protocol" && getSelectedValue(key));
  const text = [...models, ...keys.map((key) => `${key} ${getSelectedValue(key)}`)].join(" ");
  return text && `-${text.toLowerCase().replace(/[^a-z0-9.]+/g, "-").slice(0, 100)}`;
}
