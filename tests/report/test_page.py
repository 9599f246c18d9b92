"""The page in a real browser."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from qtd_ray.codec.config import CodecConfig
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

    page = visit(compare(draw(0), draw(1), holdout=draw(2), target=HOSTILE[0], names={"real": HOSTILE[1]}))
    assert page.evaluate("window.ran") is None
    assert page.locator("script, img, #injected, [onerror], [onmouseover]").count() == 0
    assert page.locator(".column header b").all_text_contents() == HOSTILE
    assert page.locator(".files b").text_content() == HOSTILE[1]
    assert set(page.locator(".bar .text").all_text_contents()) == set(HOSTILE)
    assert page.locator("#utility .text").text_content() == HOSTILE[0]


@pytest.mark.parametrize("width", [3, 200])
def test_the_verdict_is_on_the_first_screen_and_every_column_is_drawn(visit, width):
    def draw(seed):
        values = np.random.default_rng(seed).normal(size=(width, 120))
        return pa.table({f"{'a long name ' * 9}{j}": row if j % 3 else row > 0 for j, row in enumerate(values)})

    page = visit(compare(draw(0), draw(1), holdout=draw(2), codec=CodecConfig(discover=False)))
    verdict = page.locator("#verdict").bounding_box()
    assert verdict["y"] + verdict["height"] <= 720
    assert page.locator(".column").count() == width
    for screen in (1280, 390):
        page.set_viewport_size({"width": screen, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= screen


@pytest.fixture(scope="module")
def survey():
    """Long names that differ only in the middle; and rows that are real but for one column, which is shuffled."""
    topics = [
        f"{what} {when}" for what in ("pay", "food", "team", "desk", "boss", "work") for when in range(2020, 2024)
    ]
    names = [f"how_satisfied_are_you_on_the_whole_with_{topic}_on_a_scale_from_one_to_ten" for topic in topics]
    rng = np.random.default_rng(0)
    values = rng.normal(size=(24, 150)) + 2 * rng.normal(size=150)
    return names, compare(pa.table(list(values), names), pa.table([rng.permutation(values[0]), *values[1:]], names))


CLIPPED = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON())"


@pytest.mark.parametrize("screen", [1280, 390])
def test_long_names_can_be_told_apart_and_the_map_has_labels_that_do_not_overprint(visit, survey, screen):
    names, report = survey
    page = visit(report)
    page.set_viewport_size({"width": screen, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= screen
    for question, word in ("#analysis", "No"), ("#sharing", "Do not share"):
        assert page.locator(f"{question} strong").text_content() == word
        assert page.locator(question).evaluate("each => each.getBoundingClientRect().bottom") <= 720
    titles = page.locator(".column header b")
    assert titles.all_text_contents() == names and titles.evaluate_all(CLIPPED) == 0

    for one in page.locator(".map").all():
        square = one.locator("svg").evaluate_all(BOXES)[0]
        for side, start, stop in (".row-labels", "top", "bottom"), (".column-labels", "left", "right"):
            labels = one.locator(f"{side} span")
            assert len(set(labels.all_text_contents())) == 20 and labels.evaluate_all(CLIPPED) == 0
            edges = np.array([[box[start], box[stop]] for box in labels.evaluate_all(BOXES)])
            assert (edges[1:, 0] >= edges[:-1, 1] - 0.1).all()
            middles = np.linspace(square[start], square[stop], 41)[1::2]
            assert edges.mean(axis=1) == pytest.approx(middles, abs=1)
