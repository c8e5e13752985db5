"""The page in real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pctl.shared.records.model import LEAK_NOTE
from tests.cli.page.conftest import GROUP, MARKUP, MATH, TEXTS


@pytest.fixture(scope="module")
def browser():
    found = list(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    assert found, "Chromium is not on PATH. Run `make chromium`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0])


@pytest.fixture(scope="module")
def report(jobs):
    jobs.run(f"report {' '.join(jobs.ids)} --out all.html")
    return jobs.system.folder / "all.html"


@pytest.fixture(scope="module")
def page(browser, report):
    page = browser.new_page()
    page.events = []
    for kind in ("request", "console", "pageerror", "dialog"):
        page.on(kind, lambda event: page.events.append(getattr(event, "url", event)))
    page.goto(report.as_uri())
    return page


def article(page, jobs, name):
    return page.locator(f"#job-{jobs.ids[name]}")


def test_the_page_fetches_nothing_and_what_users_wrote_makes_no_element(page, report):
    assert page.events == [report.as_uri()]
    assert page.title().startswith("pair@1")
    assert page.locator("script, img, u, s, :is(blockquote, bdi, text) *").count() == 0


def test_texts_ids_labels_and_names_are_shown_as_they_were_written(page, jobs):
    pair = article(page, jobs, "PAIR")
    quotes = pair.locator("blockquote").all_text_contents()
    assert {*TEXTS[:2], "crook \\u202eesrever \\x1b[2J\\x07\nשקר"} <= set(quotes)
    assert max(map(len, quotes)) == 600
    assert {MARKUP, MATH, GROUP, '"><u>0', "<u>dev.jsonl", "<s>base seed 1"} <= set(
        pair.locator("bdi").all_text_contents()
    )
    assert {MATH, GROUP, f"{MARKUP[:25]}…"} <= set(page.locator("svg text").all_text_contents())


def test_the_policy_stops_a_script_that_got_into_the_file(browser, report, tmp_path):
    (changed := tmp_path / "page.html").write_text(report.read_text() + "<script>document.title = 'ran'</script>")
    page = browser.new_page()
    page.goto(changed.as_uri())
    assert page.title().startswith("pair@1")


def test_each_kind_of_job_has_its_sections(page, jobs):
    def sections(name):
        return article(page, jobs, name).locator("section").evaluate_all("all => all.map(each => each.className)")

    assert page.locator("section").first.get_attribute("id") == "comparison"
    assert sections("FOLDS") == ["scores", "labels", "members", "thresholds", "mistakes", "losses", "lineage"]
    assert sections("NO_DEV") == ["losses", "lineage"]
    assert sections("SCORE") == sections("VOTE") == ["statuses", "labels", "together", "examples"]
    assert sections("AUGMENT") == ["labels", "examples"]
    assert "shares no rows" in page.locator("#comparison").inner_text()
    assert [name for name in jobs.ids if LEAK_NOTE in article(page, jobs, name).inner_text()] == ["LEAKY"]


def test_the_figures_on_the_page_are_those_of_the_json(page, jobs):
    overall = jobs.json("report PAIR")["jobs"][0]["intervals"]["overall"]
    tiles = article(page, jobs, "PAIR").locator(".tile").all_inner_texts()
    for tile, name in zip(tiles, ["hierarchical_f1", "micro_f1", "macro_f1"], strict=True):
        assert "{value:.3f} 95% interval {low:.3f} to {high:.3f}".format(**overall[name]) in " ".join(tile.split())


@pytest.mark.parametrize("width", [320, 730, 1280])
def test_nothing_is_wider_than_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".card:not(.scrolls)").evaluate_all("all => all.every(c => c.scrollWidth <= c.clientWidth)")


def test_charts_follow_dark_mode_and_print_is_always_light(page):
    def colours(**media):
        page.emulate_media(**media)
        chart_text = page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")
        return chart_text, page.locator(".card").first.evaluate("card => getComputedStyle(card).backgroundColor")

    light, dark = colours(color_scheme="light"), colours(color_scheme="dark")
    assert all(one != other for one, other in zip(light, dark, strict=True))
    assert colours(color_scheme="dark", media="print") == light
    page.emulate_media(color_scheme="light", media="screen")


def test_the_same_jobs_give_the_same_file(jobs):
    pages = [jobs.system.folder / name for name in ("one.html", "two.html")]
    for path in pages:
        jobs.run("report PAIR SCORE --out", path)
    assert pages[0].read_bytes() == pages[1].read_bytes()
