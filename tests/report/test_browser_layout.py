"""What is visible of a three-way sweep's dashboard on a phone, a laptop and a monitor."""

from collections import defaultdict

import pytest

from hnn_lightning.report.content import build_report
from hnn_lightning.report.page import write_page
from hnn_lightning.results.discovery import find_jobs
from tests.report.helpers import wait_for_render, write_hypergraph_job

pytestmark = pytest.mark.browser

VIEWPORT_HEIGHT = 800
LONG_NAMES = {
    "model=hnn": "Hypergraph neural network (ours)",
    "core_steps": "Message passing steps",
}
# For each chart: its legend entries, its lines and markers, and all text that its box cuts off.
MEASURE_CHARTS = """figures => figures.map(figure => {
  const isInside = (element, container) => {
    const [inner, outer] = [element, container].map(item => item.getBoundingClientRect());
    return inner.width > 0 && inner.left >= outer.left - 1 && inner.right <= outer.right + 1
      && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
  };
  const select = selector => [...figure.querySelectorAll(selector)];
  const listMarks = (selector, attribute) => select(selector)
    .map(mark => [mark.__data__.datum.series, mark.getAttribute(attribute)])
    .filter(([series]) => series);
  const plot = figure.querySelector(".plot svg");
  const texts = select(".plot text").filter(text => text.getAttribute("opacity") !== "0");
  return {
    title: figure.querySelector("h3").textContent,
    legend: select(".legend li").map(
      entry => [entry.textContent, entry.querySelector("path").getAttribute("fill")]),
    lines: listMarks(".role-mark.mark-line path", "stroke"),
    markers: listMarks(".role-mark.mark-symbol path", "fill"),
    clipped: [
      ...texts.filter(text => !isInside(text, plot)),
      ...[plot, ...select(".legend span")].filter(element => !isInside(element, figure)),
    ].map(element => element.textContent),
  };
})"""
# For each table scrolled to its right end: the text of the first row's label cells that are on top.
MEASURE_ROW_NAMES = """containers => containers.map(container => {
  container.scrollIntoView({ block: "center" });
  container.scrollLeft = container.scrollWidth;
  const cells = [...container.querySelector("tbody tr").querySelectorAll(".label, .row-name")];
  const isOnTop = cell => {
    const { left, right, top, height } = cell.getBoundingClientRect();
    const contains = x => cell.contains(document.elementFromPoint(x, top + height / 2));
    return contains(left + 2) && contains(right - 2);
  };
  const visibleCells = cells.filter(isOnTop);
  const width = visibleCells.reduce((sum, cell) => sum + cell.offsetWidth, 0);
  const result = {
    visible: visibleCells.map(cell => cell.textContent).join(" "),
    labels: cells.filter(cell => cell.matches(".label")).map(cell => cell.textContent),
    fraction: container.scrollLeft ? width / container.clientWidth : 0,
  };
  container.scrollLeft = 0;
  return result;
})"""


@pytest.fixture(scope="module")
def page_directory(sweep_directory, tmp_path_factory):
    """With one model, charts have six lines and long labels. With two, they have panels."""
    directory = tmp_path_factory.mktemp("pages")
    jobs = find_jobs([sweep_directory])
    write_page(build_report("sweep", jobs), directory / "two_models.html")
    hnn_jobs = [job for job in jobs if job.settings["model"] == "hnn"]
    write_page(build_report("", hnn_jobs, display_names=LONG_NAMES), directory / "one_model.html")
    return directory


@pytest.fixture(
    scope="module",
    params=[
        *(("two_models", width) for width in (390, 1280, 1920)),
        *(("one_model", width) for width in (390, 1280)),
    ],
    ids=str,
)
def page(context, page_directory, request):
    name, width = request.param
    page = context.new_page()
    page.set_viewport_size({"width": width, "height": VIEWPORT_HEIGHT})
    page.goto((page_directory / f"{name}.html").as_uri())
    yield wait_for_render(page)
    page.close()


def test_first_chart_starts_near_top_of_page(page):
    screen_count = 1.25 if page.viewport_size["width"] < 600 else 1
    top = page.locator(".plot").first.bounding_box()["y"] + page.evaluate("scrollY")
    assert top < screen_count * VIEWPORT_HEIGHT
    assert page.locator("#conclusions tbody tr").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_every_line_has_visible_name_and_distinct_colour(page):
    charts = page.locator("figure.card").evaluate_all(MEASURE_CHARTS)
    series_colours = defaultdict(set)
    for chart in charts:
        assert chart["clipped"] == [], chart["title"]
        legend = dict(chart["legend"])
        marks = chart["lines"] + (chart["markers"] if legend else [])
        assert set(map(tuple, marks)) == set(legend.items()), chart["title"]
        assert len(set(legend.values())) == len(legend), chart["title"]
        for series, colour in legend.items():
            series_colours[series].add(colour)
    assert max(len(dict(chart["lines"])) for chart in charts) == 6
    assert all(len(colours) == 1 for colours in series_colours.values())


def test_tables_keep_row_names_in_view(page):
    tables = page.locator(".scroll").evaluate_all(MEASURE_ROW_NAMES)
    assert len(tables) == 7 and any(table["fraction"] for table in tables)
    for table in tables:
        assert table["labels"] and all(label in table["visible"] for label in table["labels"])
        assert table["fraction"] <= 0.52


def test_job_dialog_keeps_setting_names_on_one_line(page):
    page.locator("#jobs tbody tr").first.locator("td").nth(1).click()
    names = wait_for_render(page).locator("dialog .properties th")
    line_counts = names.evaluate_all("""names => names.map(name => {
      const range = document.createRange();
      range.selectNodeContents(name);
      return range.getClientRects().length;
    })""")
    assert "dataset.self_pairs" in names.all_inner_texts() and set(line_counts) == {1}
    assert page.locator("dialog").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
    page.keyboard.press("Escape")


def test_hypergraph_drawing_separates_long_names(context, tmp_path):
    write_hypergraph_job(tmp_path, "WORM_" * 12)
    write_page(build_report("", find_jobs([tmp_path])), tmp_path / "page.html")
    page = context.new_page()
    page.set_viewport_size({"width": 390, "height": VIEWPORT_HEIGHT})
    page.goto((tmp_path / "page.html").as_uri())
    figure = wait_for_render(page).locator(".matches figure").first
    names = figure.locator(".names span")
    left, right = (name.bounding_box() for name in names.all())
    assert left["x"] + left["width"] < right["x"] < right["x"] + right["width"] < 390
    assert names.evaluate_all("names => names.every(name => name.scrollWidth <= name.clientWidth)")
    assert figure.locator("polygon").count() == 3 + 6
    assert "grey polygons are hyperedges" in page.inner_text(".matches .note")
    page.close()
