"""The page as a reader meets it: in a real browser."""

import os
import shutil
from dataclasses import replace

import matplotlib
import pytest
from playwright.sync_api import sync_playwright
from shared_data import shared

from nearkin._report import write_report
from nearkin._workflow.scoring.verdict import leak_sentences, verdict
from nearkin._workflow.train import train

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs chromium on PATH (apt-get install chromium)")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Open a file on an offline phone, which must log no error and ask for nothing else."""
    page = browser.new_page(viewport=PHONE, offline=True)
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert not problems
        assert len([url for url in requests if not url.startswith("data:")]) == 1
        return page

    yield visit
    page.close()


def test_the_page_stands_alone_fits_a_phone_and_leads_with_the_verdict(reports, kind, visit):
    page = visit(reports.page(kind))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.text_content("h1") == verdict(reports.record(kind))[0]
    assert page.locator("h1").bounding_box()["y"] < PHONE["height"] / 2
    for figure in ("column_weights", "regions", "voronoi", "neighbours"):
        assert page.locator(f"#figure-{figure} svg").bounding_box()["width"] > 280


def test_the_page_is_small(reports, kind):
    assert reports.page(kind).stat().st_size < 2_000_000


def test_an_ignored_column_stays_off_the_page(reports):
    text = reports.page("rare").read_text()
    assert "claim-" in text
    assert "SSN-" not in text
    assert ">ssn<" not in text


def test_names_and_labels_stay_text(reports, visit):
    page = visit(reports.page("markup"))
    names = [column.name for column in reports.record("markup").data.columns]
    assert page.locator("script, img").count() == 0
    assert page.title().startswith("a&amp;b.csv")
    assert page.locator(".columns h3").all_text_contents() == names
    assert set(page.locator(".classes tbody th").all_text_contents()) == set(names[:-1])
    drawn = page.locator("#figure-confusion text").all_text_contents()
    assert set(names[1:-1]) <= set(drawn)
    assert any(text.startswith("<script>") for text in drawn)


@pytest.mark.parametrize(
    ("name", "shown", "absent"),
    [
        ("repeats", ".leak #figure-confusion #figure-score_by_k #suspects", "#figure-curve"),
        ("rare", "#figure-precision_recall .thresholds", ".leak"),
        ("regression", "#figure-errors #figure-curve", "#figure-confusion"),
        ("multilabel", ".classes", "#figure-confusion"),
        ("images", ".strip", ".cases"),
        ("evaluation", "#figure-confusion .cases", ".leak"),
    ],
)
def test_each_task_gets_its_own_parts(reports, visit, name, shown, absent):
    page = visit(reports.page(name))
    assert all(page.locator(part).count() for part in shown.split())
    assert not page.locator(absent).count()


def test_the_diabetes_leak_is_explained(visit, tmp_path):
    record = train(shared("data/diabetes_2000.csv"), targets=["Outcome"])
    write_report(record, tmp_path / "report.html")
    text = visit(tmp_path / "report.html").inner_text(".leak")
    assert "1,256 of 2,000 rows repeat" in text
    assert leak_sentences(record.leaks[0])[0] in text


def test_the_users_matplotlib_settings_neither_change_the_page_nor_are_changed(reports, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False}):
        write_report(reports.record("tiny"), tmp_path / "again.html")
        assert matplotlib.rcParams["text.usetex"]
    assert (tmp_path / "again.html").read_bytes() == reports.page("tiny").read_bytes()


def test_a_failure_leaves_the_old_report_whole(reports, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(AttributeError):
        write_report(replace(reports.record("tiny"), scores=None), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
