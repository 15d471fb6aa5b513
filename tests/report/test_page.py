import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
FLAGS += ["--no-first-run", "--disable-quic"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser, report):
    """The report, which must raise no error and fetch nothing while a test uses it."""
    page, events, address = browser.new_page(offline=True), [], (report / "report.html").as_uri()
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert {event for event in events if not event.startswith(("data:", report.as_uri()))} == set()


def test_the_slider_and_the_switch_change_the_picture_and_the_numbers(page):
    def state():
        pictures = page.eval_on_selector_all("canvas", "all => all.map(c => c.toDataURL())")
        return pictures, [float(text) for text in page.locator(".readout dd").all_inner_texts()]

    independent = state()
    page.locator("#batch").press("End")
    exact = state()
    assert page.locator("#batch-size").inner_text() == "192"
    assert page.locator("#batch").get_attribute("aria-valuetext") == "192"
    assert len({*independent[0], *exact[0]}) == 6
    assert all(
        after < 0.75 * before for before, after in zip(independent[1], exact[1], strict=True)
    )
    page.get_by_label("Sinkhorn", exact=True).check()
    assert exact[1][0] < state()[1][0] < independent[1][0]


def unfold(page, name):
    table = page.locator(f"[data-table={name}]")
    table.locator("summary").click()
    return table


def column(table, heading):
    index = table.locator("thead th").all_inner_texts().index(heading)
    return table.locator(f"tbody tr:visible td:nth-child({index + 1})").all_inner_texts()


@pytest.mark.parametrize(
    ("name", "heading"), [("geometry", "straightness S"), ("concentration", "B = 16")]
)
def test_tables_sort_by_value_across_their_cases(page, name, heading):
    table = unfold(page, name)
    for descending in (False, True):
        table.get_by_role("button", name=heading).click()
        values = [float(cell.split()[0]) for cell in column(table, heading) if cell]
        assert values == sorted(values, reverse=descending)
    assert len(set(column(table, "case"))) >= 3


def test_the_chooser_and_the_filter_isolate_exactly_one_case(page, hostile):
    table = unfold(page, "geometry")
    assert hostile in column(table, "method")
    page.locator("#case").select_option("toy, d = 2, width=64")
    shown = page.locator("section[data-case]:visible h2").all_inner_texts()
    assert shown == ["toy, d = 2, width=64"] == list(set(column(table, "case")))
    assert column(unfold(page, "concentration"), "case") == ["toy, d = 2"]
    page.locator("#case").select_option("")
    page.locator("#filter").fill("d = 6")
    assert table.get_by_text("No row matches").is_visible()
    page.locator("#filter").fill("d = 64 exact_ot 256")
    assert column(table, "method") == ["exact_ot(batch=256) strays"]


def test_after_a_link_and_back_the_page_is_as_it_was_left(page):
    table = unfold(page, "geometry")
    table.get_by_role("button", name="straightness S").click()
    link = page.locator("#figure-nfe").get_by_text("PNG")
    link.scroll_into_view_if_needed()
    before = column(table, "straightness S"), page.evaluate("scrollY")
    link.click()
    page.wait_for_url("**/nfe.png")
    page.go_back()
    playwright.expect(table.locator("[aria-sort]")).to_be_visible()
    assert (column(table, "straightness S"), page.evaluate("scrollY")) == before


def test_typing_in_the_filter_does_not_scroll_the_page(page):
    page.locator("#filter").focus()
    page.evaluate("document.querySelector('#explorer').scrollIntoView()")
    top = "document.querySelector('#explorer').getBoundingClientRect().top"
    before = page.evaluate(top)
    page.keyboard.type("    ", delay=20)
    assert page.evaluate(top) == before


def test_after_back_the_controls_agree_with_what_is_shown(page):
    page.locator("#batch").press("End")
    page.locator("#case").select_option("toy, d = 64")
    page.goto("about:blank")
    page.go_back()
    playwright.expect(page.locator("#case")).to_have_value("toy, d = 64")
    playwright.expect(page.locator("#batch-size")).to_have_text("192")
    playwright.expect(page.locator("section[data-case]:visible")).to_have_count(1)


def test_on_a_phone_figures_are_legible_and_a_table_keeps_its_names(page):
    page.set_viewport_size({"width": 390, "height": 700})
    table = unfold(page, "geometry")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    # Figures are drawn with text of 7.5 points at 150 pixels an inch.
    sizes = page.evaluate(
        "[...document.images].map(i => 7.5 / 72 * 150 * i.width / i.naturalWidth)"
    )
    assert min(sizes) >= 10
    assert table.locator(".scroll").evaluate("box => (box.scrollLeft = 300, box.scrollLeft)") > 100
    assert table.locator("td.name").first.bounding_box()["x"] >= 0


@pytest.mark.parametrize(("width", "first"), [(1280, 16), (390, 4)])
def test_the_answers_come_first_and_each_leads_to_its_evidence(page, width, first):
    page.set_viewport_size({"width": width, "height": 800})
    tiles = page.locator(".tile").all()
    assert len(tiles) == 16
    assert all(tile.bounding_box()["y"] < 400 for tile in tiles[:first])
    assert {"wins", "score", "AUC", "margin", "reflow"} <= set(
        page.locator("#verdict dt").all_inner_texts()
    )
    tiles[8].click()
    evidence = page.locator("section[data-case='toy, d = 64'] :target")
    playwright.expect(evidence).to_be_in_viewport(ratio=1)
    text = " ".join(evidence.inner_text().split())
    said = "On toy, d = 64, at 1 call, use reflow(rounds=1), sampled by euler. reflow wins."
    assert text.startswith(said)
    assert re.search(r"exact_ot\(batch=256\) is 0.\d+, with a standard error of", text)
    assert "Flagged rivals: exact_ot(batch=256) (strays)." in text


def test_every_figure_fits_a_screen_and_no_table_has_a_blank_row(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    assert max(page.evaluate("[...document.images].map(image => image.height)")) < 950
    rows = page.locator("tbody tr:has(td + td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].slice(row.querySelector('.name').cellIndex + 1)"
        ".map(cell => cell.textContent).join(''))"
    )
    assert all(row.strip() for row in rows)


def test_in_the_dark_a_figure_keeps_the_colours_that_its_caption_names(page):
    picture = page.locator("#figure-paths_toy_d2 img")
    light = np.array(Image.open(io.BytesIO(picture.screenshot())))[4:-4, 4:-4]
    page.emulate_media(color_scheme="dark")
    assert (np.array(Image.open(io.BytesIO(picture.screenshot())))[4:-4, 4:-4] == light).all()


def test_in_print_no_heading_breaks_inside_a_word_and_no_table_is_cut(page):
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    assert page.locator("th").first.evaluate("th => getComputedStyle(th).overflowWrap") == "normal"


def test_there_is_a_dark_theme_and_print_shows_folded_tables(page):
    page.emulate_media(color_scheme="dark")
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, colour[4:-1].split(","))) < 60
    folded = page.locator("details:not([open])")
    before = folded.count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert folded.count() == 0
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert folded.count() == before > 0
