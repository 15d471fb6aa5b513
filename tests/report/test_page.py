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
    assert {event for event in events if not event.startswith("data:")} == {address}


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


def test_tables_sort_by_value_and_names_stay_text(page, hostile):
    table = unfold(page, "geometry")
    table.get_by_text("straightness S").click()
    column = table.locator("thead th").all_inner_texts().index("straightness S")
    cells = table.locator(f"tbody:first-of-type td:nth-child({column + 1})").all_inner_texts()
    values = [float(cell.split()[0]) for cell in cells]
    assert len(values) == 7
    assert values == sorted(values)
    assert hostile in table.locator("td:first-child").all_inner_texts()


def test_the_filter_isolates_a_data_set_and_says_when_nothing_matches(page):
    table = unfold(page, "geometry")
    page.locator("#case").select_option("toy, d = 2")
    assert page.locator("section[data-case]:visible h2").all_inner_texts() == ["toy, d = 2"]
    page.locator("#filter").fill("exact_ot 256")
    shown = table.locator("td:first-child:visible").all_inner_texts()
    assert shown == ["exact_ot(batch=256) strays"]
    page.locator("#filter").fill("no such row")
    assert table.get_by_text("No row matches").is_visible()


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


def test_on_a_phone_figures_are_whole_and_a_table_keeps_its_first_column(page):
    page.set_viewport_size({"width": 390, "height": 700})
    table = unfold(page, "geometry")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    edges = "[...document.images].map(i => i.naturalWidth && i.getBoundingClientRect().right)"
    assert all(0 < edge <= 390 for edge in page.evaluate(edges))
    assert table.locator(".scroll").evaluate("box => (box.scrollLeft = 300, box.scrollLeft)") > 100
    assert table.locator("td").first.bounding_box()["x"] >= 0


def test_the_verdicts_are_on_the_first_screen(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    boxes = [choice.bounding_box() for choice in page.locator("#verdict .choice").all()]
    assert len(boxes) == 9
    assert max(box["y"] + box["height"] for box in boxes) < 800


def test_a_verdict_says_what_to_use_by_how_much_at_what_cost_and_what_to_doubt(page):
    first = " ".join(page.locator("#verdict .answer").first.inner_text().split())
    assert re.search(r"At 1 step, use reflow\(rounds=1\) A clear win. Score 0.2\d+, against", first)
    assert re.search(r"(after|for) [\d.]+ s\.", first)
    assert "Left out for flags: exact_ot(batch=256) (strays)." in first
    explained = page.locator("#verdict dt").all_inner_texts()
    assert {"score", "floor", "margin", "reflow", "exact_ot", "flag strays"} <= set(explained)


def test_every_figure_fits_a_screen_and_no_table_has_a_blank_row(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    assert max(page.evaluate("[...document.images].map(image => image.height)")) < 800
    rows = page.locator("tbody tr:not(.group)").evaluate_all(
        "rows => rows.map(row => [...row.cells].slice(1).map(cell => cell.textContent).join(''))"
    )
    assert all(row.strip() for row in rows)


def test_in_the_dark_charts_are_dark_and_sampled_images_keep_their_pixels(page):
    def brightness(name):
        picture = Image.open(io.BytesIO(page.locator(f"#figure-{name} img").screenshot()))
        return np.array(picture.convert("L"))[4:-4, 4:-4].mean()

    light = brightness("samples_toy_d64")
    page.emulate_media(color_scheme="dark")
    assert brightness("nfe_toy_d2") < 60
    assert brightness("samples_toy_d64") == pytest.approx(light, abs=1)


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
