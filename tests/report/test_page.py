"""The page in a real browser."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from qtd_ray.report import compare

CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.browser, pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")]

HOSTILE = [
    "<script>window.ran = 1</script>",
    '"><img src=x onerror="window.ran = 1">',
    "</title></svg></style><b id=injected>",
    "' onmouseover='window.ran = 1",
    "{{ 7 * 7 }} &amp; {% raw %}",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    # The page's own policy forbids scripts. It is lifted here, so that escaping alone has to hold.
    page = browser.new_page(viewport={"width": 1280, "height": 720}, bypass_csp=True, offline=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def visit(report):
        report.save(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        assert requests == [page.url]
        return page

    yield visit
    page.close()


def test_hostile_names_and_values_stay_text(visit):
    def draw(seed):
        rng = np.random.default_rng(seed)
        columns = [*(rng.choice(HOSTILE, 300) for _ in range(3)), rng.normal(size=300), np.arange(300)]
        return pa.table(columns, names=HOSTILE)

    page = visit(compare(draw(0), draw(1), holdout=draw(2), target=HOSTILE[0]))
    assert page.evaluate("window.ran") is None
    assert page.locator("script, img, #injected, [onerror], [onmouseover]").count() == 0
    assert page.locator(".column header b").all_text_contents() == HOSTILE
    assert set(page.locator(".bar .text").all_text_contents()) == set(HOSTILE)
    assert page.locator("#utility .text").text_content() == HOSTILE[0]


@pytest.mark.parametrize("width", [3, 200])
def test_the_verdict_is_on_the_first_screen_and_every_column_is_drawn(visit, width):
    def draw(seed):
        values = np.random.default_rng(seed).normal(size=(width, 120))
        return pa.table({f"{'a long name ' * 9}{j}": row if j % 3 else row > 0 for j, row in enumerate(values)})

    page = visit(compare(draw(0), draw(1), holdout=draw(2)))
    verdict = page.locator("#verdict").bounding_box()
    assert verdict["y"] + verdict["height"] <= 720
    assert page.locator(".column").count() == width
    for screen in (1280, 400):
        page.set_viewport_size({"width": screen, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= screen
