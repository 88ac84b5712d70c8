import shutil

import pytest

from lidjax.report.document import Page
from lidjax.report.page import write_page
from lidjax.report.training import training_sections

MARKUP = "<script>console.error('ran')</script><img src=x.png>"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def training_folder(tmp_path_factory):
    names = ("loss", "val_loss", "train_accuracy", "val_accuracy", "rlid")
    common = {"dataset": "W" * 300, "model": "_$x^$", "val_accuracy": 0.5, "note": MARKUP}
    rows = [
        common
        | {"seed": seed, "status": status, "train.rlid_weight": weight}
        | {"curves": dict.fromkeys(names, (0.9, 0.5 + weight, 0.1 * seed))}
        for weight in (0, 0.1)
        for seed, status in enumerate(("ok", "ok", "failed: " + "x" * 500))
    ]
    folder = tmp_path_factory.mktemp("training")
    sections = training_sections(rows, swept=["train.rlid_weight"], score="accuracy")
    write_page(Page(MARKUP, sections), folder)
    return folder


@pytest.mark.parametrize("report", ["measurement_folder", "training_folder"])
def test_a_report_loads_alone_and_fits_a_laptop_and_a_phone(browser, report, request):
    folder = request.getfixturevalue(report)
    plots = len(list(folder.glob("figures/*.pdf")))
    assert plots >= 3
    address, events = (folder / "report.html").as_uri(), []
    page = browser.new_page()
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))
    page.on("request", lambda sent: events.append(sent.url))
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    assert [event for event in events if not event.startswith("data:")] == [address] * 2
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * plots
    assert page.locator("script").count() == 0
    assert "<script>" in page.inner_text("main")
    links = [link.get_attribute("href") for link in page.locator("figcaption a").all()]
    assert [(folder / link).is_file() for link in links] == [True] * 2 * plots  # PDF and PNG.
