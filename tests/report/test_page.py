import shutil

import pytest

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
    assert [event for event in events if not event.startswith("data:")] == [address]


def test_the_slider_and_the_switch_change_the_picture_and_the_numbers(page):
    def state():
        pictures = page.eval_on_selector_all("canvas", "all => all.map(c => c.toDataURL())")
        return pictures, [float(text) for text in page.locator(".readout dd").all_inner_texts()]

    independent = state()
    page.locator("#batch").press("End")
    exact = state()
    assert page.locator("#batch-size").inner_text() == "192"
    assert len({*independent[0], *exact[0]}) == 6
    assert all(
        after < 0.75 * before for before, after in zip(independent[1], exact[1], strict=True)
    )
    page.get_by_label("Sinkhorn", exact=True).check()
    assert exact[1][0] < state()[1][0] < independent[1][0]


def test_tables_sort_by_value_and_names_stay_text(page, rich_study):
    table = page.locator("#table-geometry")
    table.locator("summary").click()
    table.get_by_text("straightness S").click()
    column = table.locator("th").all_inner_texts().index("straightness S")
    cells = table.locator(f"td:nth-child({column + 1})").all_inner_texts()
    values = [float(cell.split()[0]) for cell in cells]
    assert values == sorted(values)
    assert rich_study.hostile in table.locator("td:nth-child(3)").all_inner_texts()
    page.locator("#filter").fill("exact_ot 256")
    assert table.locator("tbody tr:visible").count() == 2


def test_a_narrow_page_does_not_scroll_sideways_and_its_pictures_load(page):
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 12
