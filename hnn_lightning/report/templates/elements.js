// The page's data, and DOM helpers. Strings are only ever inserted as text nodes.
//
// page_data.py and job_details.py define the data. In all scripts, an object of the data is held
// in a variable named after its type (pageData, section, chart, row, ...) and read with a dot,
// without destructuring. tests/report/test_page_data.py relies on that to check the keys.

async function loadPageData() {
  const encoded = document.getElementById("content").textContent;
  const compressed = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const pageData = await loadPageData();

// An attribute named "on..." is an event listener. Children may be nested; falsy ones are skipped.
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createNote = (text) => text && html("p", { class: "note" }, text);
const createButton = (content, onclick, attributes = { class: "link" }) =>
  html("button", { type: "button", onclick, ...attributes }, content);
const createActions = (buttons) => html("span", { class: "actions" }, buttons);
const createToolbar = (title, ...controls) => html("div", { class: "toolbar" }, html("h3", {}, title), controls);

function downloadFile(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  html("a", { href, download: name }).click();
}
