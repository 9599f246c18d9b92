"""The page, in a real Chromium."""

import json
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from qtd_ray.io import read_table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A tab that fails its test if a script throws, opens a dialog or calls another site."""
    trouble = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or trouble.append(request.url))
        yield page
    assert not trouble


def visit(page, client):
    page.goto(str(client.base_url))
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, name):
    page.get_by_role("button", name=name).click()
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def condition(page, column):
    page.get_by_label("Add a condition").select_option(label=column)
    return page.get_by_role("group", name=column)


def listed(page, column):
    position = page.locator("th").all_text_contents().index(column) + 1
    return page.locator(f"td:nth-child({position})").all_text_contents()


def test_conditions_give_rows_histograms_and_the_same_rows_as_a_file(page, api, model, tmp_path):
    visit(page, api)
    condition(page, "grade").get_by_label("A", exact=True).check()
    condition(page, "income").get_by_label("From").fill("30000")
    page.get_by_label("Rows").fill("40")
    page.get_by_label("Seed").fill("7")
    press(page, "Generate")
    expected = model.sample(40, seed=7, given={"grade": "A", "income": {"min": 30000}})
    for column in ("grade", "age", "zip", "account", "balance"):
        assert listed(page, column) == [str(value) for value in expected[column].to_pylist()]
    expect(page.locator("figure", has_text="grade").locator(".bars")).to_have_text("A100%B0%C0%")
    assert page.locator("figure", has_text="income").locator(".drawn:visible").count() > 3
    with page.expect_download() as download:
        press(page, "CSV")
    download.value.save_as(tmp_path / "rows.csv")
    assert read_table(tmp_path / "rows.csv", like=expected.schema) == expected


def test_text_stays_text_in_the_page_and_in_the_shell_command(page, api, awkward):
    visit(page, api)
    notes = set(awkward["<i>note</i>"].to_pylist())
    assert set(listed(page, "<i>note</i>")) == notes
    for box in condition(page, "<i>note</i>").get_by_role("checkbox").all():
        box.check()
    press(page, "Generate")
    assert page.locator("img, th i, legend i, b i").count() == 0
    command = shlex.split(page.locator("#curl").text_content())
    assert set(json.loads(command[-1])["given"]["<i>note</i>"]) == notes


def test_a_refusal_is_shown_and_can_be_mended(page, api):
    visit(page, api)
    condition(page, "income").get_by_label("From").fill("1e12")
    press(page, "Generate")
    expect(page.get_by_role("alert")).to_contain_text("income")
    page.get_by_label("Remove income").click()
    press(page, "Generate")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_page_asks_for_the_key(page, keyed_api):
    client, key = keyed_api
    visit(page, client)
    page.get_by_label("API key").fill("wrong")
    press(page, "Unlock")
    expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
    page.get_by_label("API key").fill(key)
    press(page, "Unlock")
    assert len(listed(page, "grade")) == 100 and key not in page.content()
