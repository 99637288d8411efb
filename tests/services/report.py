"""Reads levelset's reports in a browser. `check-report` runs this."""

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

FLIGHTS = ["--input", "examples/flights.parquet"]
LATE = [*FLIGHTS, "--label", "late", "--prediction", "p_late", "--by", "carrier,origin,dest,month,hour"]
DELAY = [*FLIGHTS, "--label", "arr_delay", "--prediction", "delay_q90", "--by", "carrier,origin,month"]
CLASSES = ["--label", "late", "--class-probability", "1=p_late", "--class-probability", "0=1 - p_late"]
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
WIDTHS = {"wide": 1200, "narrow": 375}
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def write_reports(levelset: str, folder: Path) -> list[Path]:
    with (folder / "odd.csv").open("w", newline="") as file:
        rows = [[MARKUP if row % 2 else "x" * 300, row // 2 % 3, 0.5, row % 2] for row in range(600)]
        csv.writer(file).writerows([["shop", "size", "p", "y"], *rows])
    commands = {
        "audit": ["audit", *LATE],
        "fit": ["fit", *LATE, "--model", f"{folder}/late.json"],
        "model": ["audit", *FLIGHTS, "--model", f"{folder}/late.json", "--tolerance", "20%"],
        "pair": ["fit", *DELAY, "--property", "quantile-cvar:0.9", "--model", f"{folder}/delay.json"],
        "boost": ["fit", *LATE, "--method", "boost", "--model", f"{folder}/boost.json"],
        "intervals": ["conformal", *DELAY, "--model", f"{folder}/intervals.json"],
        "sets": ["conformal", *FLIGHTS, *CLASSES, "--by", "carrier,origin,month", "--model", f"{folder}/sets.json"],
        "odd": ["audit", "--input", f"{folder}/odd.csv", "--label", "y", "--prediction", "p", "--by", "shop,size"],
    }
    for name, command in commands.items():
        subprocess.run([levelset, *command, "--report", folder / f"{name}.html"], check=True, stdout=subprocess.DEVNULL)
    return [folder / f"{name}.html" for name in commands]


def check_layout(page: Page) -> None:
    assert page.locator(".verdict").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "the page scrolls sideways"
    assert page.locator("svg.chart:visible circle").count() > 0
    assert page.locator(".heat td[title]").count() > 0


def check_table(page: Page) -> None:
    table = page.locator(".groups").first
    lines = table.locator(".line:visible")
    assert lines.count() == 15
    table.get_by_role("button", name="Show all").click()
    count = lines.count()
    assert count > 15

    def sorted_rows() -> list[int]:
        table.get_by_role("button", name="rows").first.click()
        return [int(text.replace(",", "")) for text in lines.locator("td:nth-child(2)").all_inner_texts()]

    falling, rising = sorted_rows(), sorted_rows()
    assert falling == sorted(falling, reverse=True) and rising == falling[::-1] and rising[0] < rising[-1]

    table.get_by_role("searchbox").fill("ORIGIN jfk")
    assert 0 < lines.count() < count
    assert all("origin = JFK" in text for text in table.locator("tbody:visible").all_text_contents())
    lines.first.get_by_role("button").press("Enter")
    assert table.locator(".more:visible dl").count() == 1
    assert table.locator(".more:visible svg.chart").count() == lines.first.locator(".spark").count()
    table.get_by_role("searchbox").fill("no such group")
    assert lines.count() == 0


def check(browser: Browser, report: Path, size: str, screenshots: Path | None) -> None:
    page = browser.new_page(viewport={"width": WIDTHS[size], "height": 900}, offline=True)
    faults: list[str] = []
    page.on("request", lambda request: faults.extend([] if request.url == report.as_uri() else [request.url]))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append("the data ran a script"), dialog.dismiss()))
    page.goto(report.as_uri())
    page.locator(".line").first.click()
    if screenshots:
        page.screenshot(path=screenshots / f"{report.stem}-{size}.png", full_page=True)
    check_layout(page)
    page.locator(".line").first.click()
    if report.stem == "odd":
        assert f"shop = {MARKUP}" in page.locator(".line bdi").all_inner_texts()
        assert page.locator("img").count() == 0
    elif size == "wide":
        check_table(page)
    assert not faults, faults
    page.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levelset")
    parser.add_argument("chromium")
    parser.add_argument("screenshots", type=Path, nargs="?")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        reports = write_reports(args.levelset, Path(folder))
        browser = playwright.chromium.launch(executable_path=args.chromium, args=QUIET_BROWSER)
        for report in reports:
            for size in WIDTHS:
                check(browser, report, size, args.screenshots)
                print(f"{report.name}, {size}: ok")


if __name__ == "__main__":
    main()
