"""The selection, the scroll position and the focus, on a dashboard of several protocols."""

import pytest

from hnn_lightning.report.content import build_report
from hnn_lightning.report.page import write_page
from hnn_lightning.results.discovery import find_jobs
from tests.report.helpers import download_file, read_column, wait_for_render
from tests.support.results import modify_result, write_job

pytestmark = pytest.mark.browser

HOUSE = "house: test pairs, without self-pairs"


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    for model in "a", "b":
        write_job(directory, "", 0.8, model, self_pairs=True)
        for noise in 0, 0.1, 0.2:
            write_job(directory, "", 0.9 - noise, model, noise=noise)
    modify_result(
        write_job(directory, "", 0.7, "c"), {"dataset": {"name": "house", "self_pairs": False}}
    )
    modify_result(write_job(directory, "", 0, "d", noise=0.2), status="failed", accuracy=None)
    report = build_report("", find_jobs([directory]), display_names={"model=b": "Ours"})
    write_page(report, directory / "page.html")
    return directory / "page.html"


@pytest.fixture
def open_page(context, page_path):
    page = context.new_page()
    errors = []
    page.on("pageerror", errors.append)

    def open_page(fragment=""):
        page.goto(f"{page_path.as_uri()}#{fragment}")
        return wait_for_render(page)

    yield open_page
    page.close()
    assert not errors


def read_position(page):
    return page.evaluate("[scrollY, document.activeElement.closest('tr')?.textContent]")


def test_selection_hides_other_protocols_curves_and_columns(open_page):
    page = open_page("noise=0.1")
    assert page.locator("#conclusions > h3").all_inner_texts() == [
        "willow: test pairs, without self-pairs"
    ]
    assert read_column(page, "noise") == ["0.1", "0.1"]
    assert page.locator("[data-name=training-loss] .mark-line path").count() == 2
    name, text = download_file(page, "#willow-accuracy-by-noise--2 button:text('CSV')")
    assert name == "willow-accuracy-by-noise--2-noise-0.1.csv"
    assert [line.split(",")[0] for line in text.splitlines()] == ["model", "a", "Ours"]
    assert text.startswith("model,noise=0.1\n")
    page.get_by_text("Reset").click()
    wait_for_render(page).select_option("#select-protocol", HOUSE)
    assert read_column(wait_for_render(page), "model") == ["c"]
    assert page.locator("[data-name=training-loss] .legend li").all_inner_texts() == ["c"]


def test_tables_of_two_protocols_have_separate_filters(open_page):
    page = open_page()
    ids = page.locator("main [id]:not(svg *)").evaluate_all("items => items.map(item => item.id)")
    assert len(ids) == len(set(ids))
    page.fill("#willow-comparison input", "model=b")
    assert read_column(page, "model", "willow-comparison") == ["Ours"]
    _, text = download_file(page, "#willow-comparison--2 button:text('CSV')")
    assert len(text.splitlines()) == 1 + 6
    header = page.locator("#jobs th").all_text_contents()
    assert header[:4] == ["Name", "Status", "Accuracy %", "Time for a pair, ms"]
    assert header.index("noise") < header.index("outliers")


def test_hidden_charts_expand_and_legend_highlights_series(open_page):
    page = open_page("protocol=willow: test pairs, without self-pairs")
    rankings = page.locator("figure[data-name^=willow-accuracy-noise]")
    assert rankings.count() == 2
    rankings.last.get_by_text("Show 1 more").click()
    assert wait_for_render(page) and rankings.count() == 3
    chart = page.locator("figure[data-name^=willow-accuracy-by-noise]").first
    chart.locator(".legend li").get_by_text("Ours").hover()
    opacities = chart.locator(".mark-line path").evaluate_all(
        "lines => lines.map(line => [line.__data__.datum.series, getComputedStyle(line).opacity])"
    )
    assert dict(opacities) == {"a": "0.08", "Ours": "1"}


def test_keyboard_reaches_job_and_position_survives_close_and_reload(open_page):
    page = open_page()
    for key in "Tab", "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    assert page.locator("#jobs input").evaluate("input => input === document.activeElement")
    for key in *["Tab"] * 4, *["ArrowDown"] * 3:  # past the three export buttons
        page.keyboard.press(key)
    expected = read_position(page)
    assert expected[0] > 1000 and expected[1] == page.locator("#jobs tr").nth(3).text_content()
    page.keyboard.press("Enter")
    assert wait_for_render(page).locator("dialog").is_visible()
    page.keyboard.press("Escape")
    assert read_position(wait_for_render(page)) == expected
    page.reload()
    assert read_position(wait_for_render(page)) == expected
    tab_stops = page.locator(".scroll button").evaluate_all("items => items.map(i => i.tabIndex)")
    assert set(tab_stops) == {-1}
