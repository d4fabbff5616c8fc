"""The pages in a real browser, which is kept offline and opens only the files that these tests write."""

import json
import math
import re
import shutil

import numpy as np
import pytest

import limphome
from limphome.reports.charts import text

MARKUP = "<img src=x onerror=alert(1)></script><b>%{y}&amp;"
BOAT = {"route.waypoints_m": [[0, 0], [25, 0], [25, 15]], "duration_s": 90, "detector": "none"}
RANGES = "[...document.querySelectorAll('.timeline')].map((chart) => chart.layout.xaxis.range)"
TRACES = (
    "(title) => [...document.querySelectorAll('section')].find((each) => each.firstElementChild.textContent == title)"
)
TRACES += ".querySelector('.chart')._fullData.map((t) => ({name: t.name, axis: t.yaxis, x: [...t.x], y: [...t.y]}))"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright, to drive a browser")
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium or Chrome on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def open_report(browser):
    """Any console message, dialog or request that is not for the page itself fails the test."""
    context, complaints = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(120_000)

    def opened(folder):
        page, url = context.new_page(), (folder / "report.html").as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, complaints.append)
        page.on("request", lambda each: each.url.startswith((url, "data:", "blob:")) or complaints.append(each))
        page.goto(url)
        if page.locator(".chart").count():
            page.wait_for_selector("body.drawn")
        return page

    yield opened
    context.close()
    assert complaints == []


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    scenario = limphome.new(folder / "flight.toml", "plane-rudder-stuck")
    pinned = {"format_version": 1, "scores": {"aided": {"cross_track_rms_m": 7.25, "false_alarms": 0}}}
    (folder / "flight.baseline.json").write_text(json.dumps(pinned))
    return limphome.run(scenario, {"description": MARKUP}, out=folder), folder


def test_time_plots_zoom_together_and_show_values_under_the_pointer(flight, open_report):
    page = open_report(flight[1])
    area = page.locator(".timeline .nsewdrag").first
    area.scroll_into_view_if_needed()
    box, end_s = area.bounding_box(), page.evaluate(RANGES)[0][1]
    page.mouse.move(box["x"] + 0.5 * box["width"], y := box["y"] + box["height"] / 2)
    assert re.search(r"delivered : (\([\d.]+, )?5\b", page.locator(".hoverlayer .legend").text_content())  # degrees
    page.mouse.down()
    page.mouse.move(box["x"] + 0.75 * box["width"], y, steps=3)
    page.mouse.up()
    page.wait_for_function(f"() => {RANGES}.every((range) => range[0] > 0)")
    assert np.array(page.evaluate(RANGES)) == pytest.approx(
        np.tile([0.5 * end_s, 0.75 * end_s], (len(page.evaluate(RANGES)), 1)), abs=0.5
    )
    page.click("#close-up")
    assert {tuple(each) for each in page.evaluate(RANGES)} == {(28, 40)}


def test_the_slider_puts_each_vehicle_where_it_was_on_a_map_of_one_scale(flight, open_report):
    result, page = flight[0], open_report(flight[1])
    page.locator("#time").fill("60")
    vehicles = page.evaluate("document.querySelector('.track').data.slice(-4)")
    for each in vehicles:
        true = result.trace.filter(variant=each["name"], t_s=60).row(0, named=True)
        wanted = [true["true.east_m"], true["true.north_m"], math.degrees(true["true.yaw_rad"])]
        assert [*each["x"], *each["y"], each["marker"]["angle"]] == pytest.approx(wanted, abs=0.01)
    assert {each["name"] for each in vehicles} == set(result.scores)
    across, up = page.evaluate(
        "['xaxis', 'yaxis'].map((name) => document.querySelector('.track')._fullLayout[name]._m)"
    )
    assert across == pytest.approx(-up)
    assert "wind 3 m/s" in page.locator(".track").text_content()


def test_plots_agree_with_the_scores_and_show_limits_and_the_baseline(flight, open_report):
    result, page = flight[0], open_report(flight[1])
    titles = page.locator("h2").all_text_contents()
    assert titles[:6] == ["Scores", "Track", "The fault", "Detection", "Errors", "Attitude"]
    lines = {(each["axis"], each["name"]): each for each in page.evaluate(TRACES, "Errors")}
    assert (lines["y", "RMS, limit"]["y"], lines["y", "RMS, pinned"]["y"]) == ([12, 12], [7.25, 7.25])
    t_s = np.linspace(30, result.scores["aided"]["time_s"], 5000)
    airspeed_error_mps = np.interp(t_s, lines["y3", "aided"]["x"], lines["y3", "aided"]["y"])
    assert np.sqrt(np.mean(airspeed_error_mps**2)) == pytest.approx(
        result.scores["aided"]["airspeed_rms_mps"], rel=0.02
    )
    assert page.locator("h1 + p").text_content() == MARKUP


def test_it_prints_with_every_plot_inside_the_page(flight, open_report):
    page = open_report(flight[1])
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1047})  # A4 within margins of 1 cm
    assert not page.locator(".controls").is_visible()
    for chart in page.locator(".chart .main-svg").all():
        box = chart.bounding_box()
        assert box["x"] + box["width"] <= 718 and box["height"] < 1047
    assert 4 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 9


def test_an_hour_long_run_keeps_its_peaks_in_a_page_that_can_be_mailed(tmp_path, open_report):
    spike = {"target": "gps", "kind": "bias", "at_s": 3000, "end_s": 3000.3, "size": 40, "channel": "east_m"}
    faults = [{"target": "compass", "kind": "bias", "at_s": 10, "severity": 0.1}, spike]
    hour = {"route.waypoints_m": [[0, 0], [5000, 0]], "duration_s": 3600, "detector": "none", "faults": faults}
    result = limphome.run("usv-healthy", hour, out=tmp_path)
    page, aided = open_report(tmp_path), result.trace.filter(variant="aided")
    readings = [each["y"] for each in page.evaluate(TRACES, "The fault") if each["name"] == "reading"]
    assert max(readings[1]) == aided["east_m"].max() > 35
    assert max(page.evaluate(TRACES, "Errors")[3]["y"]) == aided["true.cross_track_m"].max()
    assert (tmp_path / "report.html").stat().st_size < 4e6


def test_users_text_stays_text_in_the_pages_of_studies(tmp_path, open_report):
    vary = {"description": [MARKUP, "<a href='x'>y</a>"], "weather.current_mps": (0, 3)}
    limphome.sweep("usv-healthy", vary, 8, overrides=BOAT, out=tmp_path / "sweep")
    limphome.search("usv-healthy", vary, 16, overrides=BOAT, out=tmp_path / "search")
    for study in ("sweep", "search"):
        page = open_report(tmp_path / study)
        assert {MARKUP[:24], "<a href='x'>y</a>"} <= set(page.locator(".chart text").all_text_contents())
        assert page.locator("img, b, a[href=x]").count() == 0
    limphome.fmea(
        "usv-healthy", 1, pairs=True, parts=["gps", "gyro"], overrides=BOAT | {"description": MARKUP}, out=tmp_path
    )
    page = open_report(tmp_path)
    page.locator(".tiles a").last.click()
    assert page.locator(":target th").text_content() == "gps + gyro"
    assert (page.locator("h1 + p").text_content(), page.locator("img").count()) == (MARKUP, 0)


def test_a_label_cannot_become_a_tag_or_a_template():
    assert not re.search("<|%{", text(MARKUP))
