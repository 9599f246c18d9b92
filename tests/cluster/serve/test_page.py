"""The page, in a real Chromium or, with --browser firefox, a real Firefox.

Firefox up to 157 needs an older Playwright than 1.66, such as 1.64.
"""

import json
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from visitor import Visitor, reverse_proxy

from qtd_ray.io import parse_table

pytestmark = pytest.mark.browser
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 720}
LAUNCH = {
    "chromium": {},
    # The channel is for a Firefox that Playwright has not built itself. Its panel of downloads would take the focus.
    "firefox": {"channel": "moz-firefox", "firefox_user_prefs": {"browser.download.alwaysOpenPanel": False}},
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def tab(request, downloads):
    name = request.config.getoption("--browser")
    path = shutil.which(name) or shutil.which(f"{name}-browser") or pytest.skip(f"no {name} on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright[name].launch(executable_path=path, downloads_path=downloads, **LAUNCH[name]).new_page()


@pytest.fixture
def visitor(tab, downloads, eventually):
    """One who fails the test if a script throws, opens a dialog or calls another site."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "dialog": lambda dialog: (trouble.append(dialog.message), dialog.dismiss()),
        "request": lambda request: re.match(r"data:|.*//127\.0\.0\.1:", request.url) or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size(DESKTOP)
    yield Visitor(tab, downloads, eventually)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not trouble


@pytest.fixture
def user(visitor, calls_api):
    """A visitor who has opened the page of the calls."""
    visitor.open(calls_api.base_url)
    return visitor


def as_table(csv, like):
    return parse_table(csv, "csv", like=like.schema)


def test_conditions_give_rows_histograms_and_the_same_rows_as_a_file(visitor, api, model):
    visitor.open(api.base_url)
    visitor.add("grade", "A")
    visitor.add("income", From="30000")
    visitor.fill(Rows=40, Seed=7)
    visitor.press("Generate")
    expected = model.sample(40, seed=7, given={"grade": "A", "income": {"min": 30000}})
    for column in ("grade", "age", "zip", "account", "balance"):
        assert visitor.listed(column) == [str(value) for value in expected[column].to_pylist()]
    assert visitor.chart("grade").locator("data.drawn").all_text_contents() == ["100%", "0%", "0%"]
    assert visitor.chart("income").locator("i.drawn:visible").count() > 3
    assert as_table(visitor.download("CSV"), expected) == expected


def test_text_stays_text_in_the_page_the_shell_command_and_a_file(visitor, api, awkward):
    visitor.open(api.base_url)
    notes = set(awkward["<i>note</i>"].to_pylist())
    assert set(visitor.listed("<i>note</i>")) == notes
    for box in visitor.add("<i>note</i>").get_by_role("checkbox").all():
        box.check()
    assert re.findall(b".=1\\+1", visitor.download("CSV"))[0] == b"'=1+1"
    command = shlex.split(visitor.page.locator("#curl").text_content())
    assert set(json.loads(command[-1])["given"]["<i>note</i>"]) == notes
    visitor.add("age", From="<img src=x onerror=alert(1)>")
    visitor.press("Generate")
    expect(visitor.alert).to_contain_text("<img src=x")
    assert visitor.page.locator("img, th i, legend i, figcaption i").count() == 0


def test_a_download_has_the_rows_of_the_form_and_of_the_display(user, calls_model):
    stale = user.page.get_by_text("The form has changed")
    user.fill(Rows=7)
    user.add("plan", "child")
    expect(stale).to_be_visible()
    rows = json.loads(user.download("JSON"))["rows"]
    assert [row["plan"] for row in rows] == ["child"] * 7 and user.listed("age") == [str(row["age"]) for row in rows]
    expect(stale).to_be_hidden()
    assert json.loads(user.download("JSON"))["rows"] == rows  # With no seed in the form, too.
    user.fill(Seed=(seed := 2**64 - 1))
    expected = calls_model.sample(7, seed=seed, given={"plan": "child"})
    assert as_table(user.download("CSV"), expected).to_pylist() == expected.to_pylist()
    expect(user.page.locator("#summary")).to_have_text(f"7 rows · seed {seed}")


def test_one_day_is_the_whole_day(user):
    user.add("at", From="2021-03-04", To="2021-03-04")
    user.press("Generate")
    days, times = zip(*map(str.split, user.listed("at")), strict=True)
    assert set(days) == {"2021-03-04"} and min(times) < "10" and max(times) > "16"


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_refusal_and_the_rows_that_follow_are_in_sight(user, size):
    user.page.set_viewport_size(size)
    for column, value in ("plan", "adult"), ("town", "Town 3"), ("size", "M"), ("floor", "2"):
        user.add(column, value)
    user.add("age", From="500")
    user.press("Generate")
    expect(user.alert).to_contain_text("Column 'age' has no value in the given range")
    expect(user.alert).to_be_in_viewport(ratio=0.99)
    user.press("Remove age")
    user.press("Generate")
    expect(user.alert).to_be_hidden()
    expect(user.page.locator("#summary")).to_be_in_viewport(ratio=0.99)
    assert user.page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")


def test_the_keyboard_adds_one_column_and_keeps_its_place(user):
    keyboard, picker = user.page.keyboard, user.page.get_by_label("Add a condition")
    picker.focus()
    for key in ["ArrowDown"] * 3 + [*"size"]:
        keyboard.press(key)
    expect(user.page.locator("fieldset")).to_have_count(0)
    for key in "Tab", "Enter":
        keyboard.press(key)
    expect(user.page.locator("legend")).to_have_text(["size"])
    expect(user.page.get_by_label("S", exact=True)).to_be_focused()
    keyboard.press("Space")
    for name in "Generate", "CSV":
        user.button(name).press("Enter")
        user.wait()
        expect(user.button(name)).to_be_focused()
    assert set(user.listed("size")) == {"S"}
    user.button("Remove size").press("Enter")
    expect(picker).to_be_focused()


def test_an_unfinished_condition_is_not_dropped(user):
    asked, editor = [], user.add("town", Filter="town 1")
    with user.page.expect_request("**/sample") as first:
        for name in "Generate", "CSV":
            user.press(name)
            asked.append(user.alert.text_content())
            expect(editor.get_by_label("Filter")).to_be_focused()
        editor.get_by_label("Town 12").check()
        editor.get_by_label("Filter").fill("no such")
        expect(editor.locator("label:visible, small:visible")).to_have_text(["Town 12", "No value matches."])
        user.add("age")
        user.press("Generate")
        expect(user.alert).to_have_text("Fill in From or To for “age”, or remove that condition.")
        user.press("Remove age")
        user.press("Generate")
    assert asked == ["Tick a value for “town”, or remove that condition."] * 2
    assert first.value.response().ok and set(user.listed("town")) == {"Town 12"}


def test_conditions_that_never_occur_together_get_a_warning(user):
    warning = user.page.get_by_text("seldom or never occur together")
    user.add("plan", "child")
    age = user.add("age", From="60")
    user.press("Generate")
    expect(warning).to_be_in_viewport()
    age.get_by_label("From").fill("10")
    user.press("Generate")
    expect(warning).to_be_hidden()


def test_mistakes_are_told_in_plain_words(user):
    for column, text, told in [
        ("age", "old", "holds whole numbers, and 'old' is not one."),
        ("month", "soon", "holds dates, and 'soon' is not one; write it like 2021-03-04."),
        ("clock", "noon", "holds times of day, and 'noon' is not one; write it like 09:30 or 09:30:15."),
        ("wait", "9:00:00", "has no value in the given range; its values run from 0:0"),
    ]:
        user.add(column, From=text)
        user.press("Generate")
        expect(user.alert).to_contain_text(f"Column '{column}' {told}")
        user.press(f"Remove {column}")
    for fields, told in [
        ({"Seed": 2**64}, "The seed must be a whole number from 0 to 18,446,744,073,709,551,615."),
        ({"Rows": 301}, "Rows must be a whole number from 1 to 300."),
    ]:
        user.fill(**fields)
        user.press("CSV")
        expect(user.alert).to_have_text(told)


def test_a_key_can_be_asked_to_be_empty(user):
    assert any(user.listed("ticket"))
    user.add("ticket", "(empty)")
    user.press("Generate")
    assert user.listed("ticket") == [""] * 100


def test_each_type_is_written_as_it_is_asked_for_and_charted(user):
    user.add("wait", From="0:10:00", To="0:20:00")
    user.add("clock", From="9:30 AM", To="11:00")
    user.add("floor", "2")
    user.press("Generate")
    assert all("0:10:00" <= each <= "0:20:00" for each in user.listed("wait"))
    assert all("09:30:00" <= each <= "11:00:00" for each in user.listed("clock")) and {*user.listed("floor")} == {"2"}
    for column in "wait", "clock":
        assert 2 <= user.chart(column).locator("i.drawn:visible").count() <= 6
        assert user.chart(column).locator("i.baseline:visible").count() >= 20
    assert user.chart("month").locator(".bins b").count() == 18  # Three years, two months to a bin.
    assert user.chart("at").locator(".bins b").count() == 15  # Thirty days, two to a bin.
    assert user.chart("size").locator("span").all_text_contents() == ["S", "M", "L"]
    assert user.chart("floor").locator("span").all_text_contents() == ["1", "2", "3"]


def test_dates_and_times_held_as_digits_follow_the_calendar(user):
    user.add("due", From="12312020", To="01012021")
    user.press("Generate")
    assert set(user.listed("due")) == {"12312020", "01012021"}
    assert user.chart("due").locator(".axis small").all_text_contents() == ["12082020", "01242021"]
    assert user.chart("slot").locator("i.baseline:visible").count() == 24  # No gap after :59, or before 9999.


def test_grey_bars_have_figures(user, calls_model):
    user.add("plan", "child")
    user.press("Generate")
    free = calls_model.sample(300, seed=0).to_pandas()
    shares = [f"{(free.plan == each).mean():.0%}" for each in ("child", "adult")]
    assert user.chart("plan").locator("data.baseline").all_text_contents() == shares
    ages = user.chart("age")
    expect(ages.locator("data.baseline")).to_have_text(str(sorted(free.age)[150]))
    ages.locator(".bins b").nth(12).hover()
    low, high = map(int, ages.locator(".line span").text_content().split(" to "))
    shown = [float(each[:-1]) for each in ages.locator("data").all_text_contents()]
    assert shown == pytest.approx([0, 100 * free.age.between(low, high).mean()], abs=0.06)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (502, "The server is busy or restarting. Try again in a moment. (Error 502)"),
        (200, "Something other than the model answered, such as a sign-in page. Reload this page."),
        ("hang up", "The server cannot be reached."),
        ("cut", "The reply broke off before its end."),
    ],
)
def test_a_failed_first_load_is_told_in_plain_words(visitor, calls_api, fault, told):
    with reverse_proxy(calls_api, "/models/calls/") as proxy:
        proxy.fault = fault
        visitor.open(proxy.url)
        expect(visitor.alert).to_contain_text(told)
        expect(visitor.button("Try again")).to_be_in_viewport()


def test_behind_a_proxy_under_a_prefix_a_retry_works_and_a_cut_download_is_refused(visitor, calls_api):
    with reverse_proxy(calls_api, "/models/calls/") as proxy:
        proxy.fault = 502
        visitor.open(proxy.url)
        proxy.fault = None
        visitor.press("Try again")
        expect(visitor.button("Generate")).to_be_focused()
        assert visitor.download("CSV").count(b"\n") == 301
        assert f"{proxy.url}sample" in visitor.page.locator("#curl").text_content()
        proxy.fault = "cut"
        visitor.press("CSV")
        expect(visitor.alert).to_contain_text("The reply broke off")


def test_the_page_asks_for_the_key(visitor, keyed_api):
    client, key = keyed_api
    visitor.open(client.base_url)
    visitor.fill(**{"API key": "wrong"})
    visitor.press("Unlock")
    expect(visitor.alert).to_have_text("That key is wrong.")
    visitor.fill(**{"API key": key})
    visitor.press("Unlock")
    assert len(visitor.listed("grade")) == 100 and key not in visitor.page.content()
