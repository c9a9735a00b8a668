"""What a person does in the console."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x onerror=alert(1)>{{7*7}}${7*7}"


def settle(page):
    """Waits until a whole poll has come and gone with no other request open."""
    with page.expect_response("**/run/predict*"):
        pass
    expect(page.locator("body.at-busy")).to_have_count(0)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel").filter(visible=True)


def choose(page, label, value):
    box = page.get_by_label(label, exact=True)
    box.fill(value)
    box.press("Enter")


def offered(page, label):
    box = page.get_by_label(label, exact=True)
    box.click()
    expect(page.get_by_role("listbox")).to_be_visible()
    names = [
        option.get_attribute("aria-label")
        for option in page.get_by_role("listbox").get_by_role("option").all()
    ]
    box.blur()
    return names


def import_files(tab, files, attached=(), **fields):
    tab.locator("input[name=file]").set_input_files(files)
    tab.locator("input[name=attached]").set_input_files(list(attached))
    for name, value in fields.items():
        tab.locator(f"input[name={name}]").fill(value)
    tab.get_by_role("button", name="Import", exact=True).click()
