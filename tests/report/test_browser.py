"""The dashboard in headless Chromium."""

import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from hnn_lightning.report.content import build_report
from hnn_lightning.report.page import render_charts_page, write_page
from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.job import JobFolder
from tests.report.helpers import download_file, read_column, wait_for_render
from tests.support.results import (
    KEYPOINT_COLOURS,
    identify_colours,
    modify_result,
    write_job,
    write_voc_job,
)

pytestmark = pytest.mark.browser

MARKUP_NAME = "</td></svg></script><img src=x onerror=alert(1)>$\\frac{$"
COMPARISON_ID = "willow-comparison"


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("results")
    for outliers, noise in (0, 0.0), (5, 0.0), (5, 0.05), (5, 0.2):
        for model, base_accuracy in ("hgm", 0.7 + outliers / 25), ("hgm2", 0.8), (MARKUP_NAME, 0.5):
            for seed in 0, 1:
                name = f"model={model} outliers={outliers} noise={noise} seed={seed}"
                job = write_job(
                    output_directory,
                    name,
                    base_accuracy - noise + seed / 500,
                    model,
                    seed,
                    outliers,
                    noise=noise,
                )
                modify_result(job, metrics={"test/strain": -base_accuracy})
                job.log.write_text(f"the log of {name}")
    modify_result(
        write_job(output_directory, "broken", 0, "tm", outliers=5),
        status="failed",
        accuracy=None,
        error=MARKUP_NAME,
    )
    modify_result(
        write_job(output_directory, "killed", 0, "tm", outliers=5), status="running", accuracy=None
    )
    image_path = output_directory / "dark.png"
    Image.new("RGB", (40, 30)).save(image_path)
    images = [["Car", str(index), str(image_path)] for index in range(8)]
    (output_directory / "jobs/0/images.json").write_text(
        json.dumps({"images": images, "format": 2})
    )
    (output_directory / "jobs/1/images.json").write_text("damaged")
    report = build_report(MARKUP_NAME, find_jobs([output_directory]), include_private_images=True)
    write_page(report, output_directory / "page.html")
    return output_directory


@pytest.fixture
def page(context, output_directory):
    page = context.new_page()
    page_url = (output_directory / "page.html").as_uri()
    messages = []
    requests = set()
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda message: messages.append(str(message)))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    page.goto(page_url)
    yield wait_for_render(page)
    assert not messages
    assert {url for url in requests if not url.startswith(("data:", "blob:"))} == {page_url}
    page.close()


def read_conclusions(page):
    return page.locator("#conclusions div.conclusion").all_inner_texts()


def test_page_reports_best_model_unfinished_jobs_and_weights(page):
    header = page.inner_text("header")
    assert "Incomplete: 24 of 26 jobs have finished (1 failed, 1 stopped)" in header
    assert "As of 20" in header
    assert f"1 failed (tm): {MARKUP_NAME}" in header
    assert read_column(page, "Best", "willow-best-by-condition") == ["hgm2", "hgm", "hgm", "hgm"]
    page.select_option("#select-noise", "0")
    without_outliers, with_outliers = read_conclusions(wait_for_render(page))
    assert without_outliers.startswith("Without outliers, noise=0: hgm2 is the best, with")
    assert "Its weights: trainings/2/weights.safetensors" in " ".join(without_outliers.split())
    assert "hgm is the best of those that finished" in with_outliers
    assert "1 stopped (tm): it was killed" in with_outliers
    page.locator("#conclusions .warning button").first.click()
    assert wait_for_render(page).inner_text("dialog h2") == "broken"


def test_page_draws_charts_and_escapes_names(page):
    charts = page.locator(".plot svg").all()
    assert len(charts) >= 6 and all(chart.bounding_box()["height"] > 100 for chart in charts)
    assert page.title() == page.inner_text("h1") == MARKUP_NAME and not page.locator("img").count()
    assert MARKUP_NAME in read_column(page, "model") and MARKUP_NAME in read_column(page, "Error")
    assert MARKUP_NAME in page.locator("#training .legend li").all_text_contents()


def test_page_keeps_text_size_in_narrow_viewport(page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_timeout(300)
    assert wait_for_render(page).evaluate("document.documentElement.scrollWidth") <= 380
    assert page.locator(".plot svg").first.bounding_box()["width"] <= 380
    assert page.locator(".role-axis-title text").last.bounding_box()["width"] >= 12


def test_selection_applies_everywhere_and_survives_reload_and_back(page):
    page.select_option("#select-outliers", "5")
    wait_for_render(page).select_option("#select-noise", "0.05")
    wait_for_render(page).get_by_label("hgm", exact=True).uncheck()

    def assert_selection_is_applied():
        (conclusion,) = read_conclusions(wait_for_render(page))
        assert conclusion.startswith("With 5 outliers, noise=0.05: hgm2 is the best")
        assert read_column(page, "model", COMPARISON_ID) == ["hgm2", MARKUP_NAME]
        assert read_column(page, "Difference from the best", COMPARISON_ID)[0] == ""
        assert set(read_column(page, "noise")) == {"0.05"}
        assert "hgm" not in read_column(page, "model")
        assert "hgm" not in page.locator(".plot text, .legend li").all_text_contents()
        assert (
            page.locator(".matches option")
            .first.inner_text()
            .startswith("hgm2 outliers=5 noise=0.05")
        )

    assert_selection_is_applied()
    page.reload()
    assert_selection_is_applied()
    page.select_option("#select-metric", "test/strain")
    assert (
        f"{MARKUP_NAME} is the highest, with a test/strain of -0.5"
        in read_conclusions(wait_for_render(page))[0]
    )
    assert "test/strain" in page.locator(".role-axis-title").all_text_contents()
    page.go_back()
    assert_selection_is_applied()
    page.go_back()
    assert read_column(wait_for_render(page), "model", COMPARISON_ID)[0] == "hgm"


def test_table_filters_and_sorts_by_value(page):
    accuracies = [float(cell) for cell in read_column(page, "Accuracy %") if cell]
    assert min(accuracies) < 60 < max(accuracies)
    expected_counts = {
        "noise=0": 14,
        "model=hgm": 8,
        "MODEL=hgm,hgm2 noise > 0.1": 4,
        "hgm": 8,
        "failed": 1,
        "noise=0.050 seed!=0": 3,
        "core_steps=10": 26,
        "accuracy<=1": 0,
        "accuracy>60%": sum(accuracy > 60 for accuracy in accuracies),
        "noise>10%": 6,
        "nothing=1": 0,
    }
    for text, count in expected_counts.items():
        page.fill("#jobs input", text)
        assert page.inner_text("#jobs output").startswith(f"{count} of 26"), text
    assert "No column or setting is named nothing" in page.inner_text("#jobs output")
    page.fill("#jobs input", "")
    page.fill(f"#{COMPARISON_ID} input", "outliers=5")
    assert read_column(page, "outliers", COMPARISON_ID) == ["5"] * 9
    for name in "noise", "test/strain":
        for descending in True, False:
            page.locator("#jobs th").get_by_text(name, exact=True).click()
            numbers = [float(cell) for cell in read_column(page, name) if cell]
            assert numbers == sorted(numbers, reverse=descending)
    assert read_column(page, "test/strain")[-1] == ""
    page.reload()
    assert read_column(wait_for_render(page), "outliers", COMPARISON_ID) == ["5"] * 9


def test_exports_match_displayed_rows_and_command_output(page, output_directory):
    expected = (
        build_report("", find_jobs([output_directory])).tables[COMPARISON_ID].render_exports()
    )
    for suffix, name in {"csv": "CSV", "md": "Markdown", "tex": "LaTeX"}.items():
        assert download_file(page, f"#{COMPARISON_ID} button:text('{name}')")[1] == expected[suffix]
    page.select_option("#select-outliers", "0")
    wait_for_render(page).fill(f"#{COMPARISON_ID} input", "model=hgm,hgm2")
    name, latex = download_file(page, f"#{COMPARISON_ID} button:text('LaTeX')")
    assert name == "willow-comparison-outliers-0.tex" and latex.count("\\\\\n") == 3
    assert latex.count(r"\textbf") >= 1 and r"$\pm$" in latex
    name, figure = download_file(
        page, "figure[data-name^='willow-accuracy-outliers-0'] button:text('SVG')"
    )
    svg_text = " ".join(ElementTree.fromstring(figure).itertext())
    assert "outliers-0" in name
    assert all(word in svg_text for word in ("willow", "outliers=0", "hgm2"))


def test_tooltip_shows_exact_values(page, output_directory):
    page.locator(
        "figure[data-name^='willow-accuracy-outliers-0'] .role-mark.mark-symbol path"
    ).first.hover()
    mean = np.mean(
        [JobFolder(output_directory / f"jobs/{k}").read_result().accuracy for k in (2, 3)]
    )
    expect(page.locator("#vg-tooltip-element")).to_contain_text(f"Accuracy %: {100 * mean:.2f}")
    page.locator("[data-name=training-loss] .role-mark.mark-symbol path").last.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("0.5")


def test_job_dialog_shows_settings_curves_log_and_examples(page, output_directory):
    page.locator("#jobs td button").first.press("Enter")
    text = wait_for_render(page).inner_text("dialog")
    min_accuracy = JobFolder(output_directory / "jobs/0").read_outcomes().accuracies.min()
    for expected_text in (
        "the log of model=hgm ",
        "jobs/0/job.log",
        "dataset.self_pairs",
        f"{min_accuracy:.0%} correct",
    ):
        assert expected_text in text
    assert page.locator("dialog .plot svg").count() == 2 and page.locator("dialog image").count()
    initial_width = page.locator("dialog .zoom").last.bounding_box()["width"]
    page.locator("dialog .zoom").last.press("Enter")
    assert page.locator("dialog .zoom").last.bounding_box()["width"] > 1.5 * initial_width
    page.reload()
    expect(wait_for_render(page).locator("dialog")).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.locator("#jobs td button").nth(1).click()  # its images.json is damaged
    assert wait_for_render(page).locator("dialog .zoom").count() == 3
    page.keyboard.press("Escape")
    assert "job=" not in wait_for_render(page).url


def test_page_draws_voc_keypoints_at_correct_pixels(browser, tmp_path):
    write_voc_job(tmp_path)
    write_page(build_report("", find_jobs([tmp_path])), tmp_path / "page.html")
    page = browser.new_page(device_scale_factor=2)
    page.goto((tmp_path / "page.html").as_uri())
    drawing = wait_for_render(page).locator(".matches .zoom svg").first
    drawing.scroll_into_view_if_needed()
    boxes = [marker.bounding_box() for marker in drawing.locator("circle[fill=white]").all()]
    centres = [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]
    screenshot = page.screenshot(style=".zoom circle, .zoom path { visibility: hidden }")
    for set_centres in np.split(2 * np.array(centres), 2):
        colours = identify_colours(Image.open(io.BytesIO(screenshot)), set_centres)
        assert colours == sorted(KEYPOINT_COLOURS)
    page.close()


def test_charts_page_draws_every_chart_offline(browser, output_directory):
    report = build_report("", find_jobs([output_directory]))
    page = browser.new_page(offline=True)
    page.set_content(render_charts_page(report))
    titles = [chart.title for chart in report.charts.values()]
    expect(page.locator(".role-title-text text")).to_have_text(titles, timeout=20_000)
    assert MARKUP_NAME in page.locator("text").all_text_contents()
    assert not page.locator("img").count()
    page.close()


def test_ranking_intervals_lie_within_axis(page):
    chart = page.locator("figure[data-name^='willow-accuracy-outliers-0']").first
    axis = chart.locator(".role-axis-domain line").first.bounding_box()
    bars = [bar.bounding_box() for bar in chart.locator(".role-mark.mark-rule line").all()]
    assert len(bars) == 3
    for bar in bars:
        assert axis["x"] <= bar["x"] < bar["x"] + bar["width"] <= axis["x"] + axis["width"]
