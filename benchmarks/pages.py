"""How large a run's page is, and how long it takes to write and to open in headless Chromium."""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from trials import row, table

import limphome
from limphome.reports.run_page import render_report

HOUR = {"duration_s": 3600, "require": None}
CIRCUIT_M = [[0, 0, 100], [1500, 0, 100], [1500, 1500, 120], [0, 1500, 100]]
RUNS = {
    "`plane-rudder-stuck`": ("plane-rudder-stuck", {}),
    "the same for an hour": ("plane-rudder-stuck", HOUR | {"route.waypoints_m": CIRCUIT_M * 12}),
    "`usv-port-propeller`": ("usv-port-propeller", {}),
    "the same for an hour, with `orders`": (
        "usv-port-propeller",
        HOUR | {"detector": "orders", "route.waypoints_m": [[0, 0], [300, 0], [300, 300], [0, 300]] * 4},
    ),
}


def seconds_to_open(browser, file):
    """Until every plot is drawn: the processor time of the page's process, and the wall time."""
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        session = context.new_cdp_session(page)
        session.send("Performance.enable")
        started_s = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector("body.drawn", timeout=120_000)
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        return metrics["ThreadTime"], metrics["ProcessTime"], time.perf_counter() - started_s


def main():
    table("Run", "Size (MB)", "CPU to write (s)", "CPU to open: main thread (s)", "all threads (s)", "Wall to open (s)")
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for name, (scenario, overrides) in RUNS.items():
            result, file, started_s = (
                limphome.run(scenario, overrides),
                Path(folder, "report.html"),
                time.process_time(),
            )
            file.write_text(render_report(result), encoding="utf-8")
            figures = file.stat().st_size / 1e6, time.process_time() - started_s, *seconds_to_open(browser, file)
            row(name, *(f"{each:.1f}" for each in figures))


if __name__ == "__main__":
    main()
