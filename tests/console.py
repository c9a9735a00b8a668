"""What a person does in the console."""

from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from autotune.bundled.serve_apps.console.navigation import GROUPS

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x onerror=alert(1)>{{7*7}}${7*7}"


def settle(page):
    """Waits until a whole poll has come and gone with no other request open."""
    with page.expect_response("**/run/predict*"):
        pass
    expect(page.locator("body.at-busy")).to_have_count(0)


def shown(page):
    return page.get_by_role("tabpanel").filter(visible=True)


def query_of(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query, keep_blank_values=True))


def wait_for_address(page, **query):
    page.wait_for_function(
        "(query) => Object.entries(query).every(([k, v]) => new URL(location).searchParams.get(k) === v)",
        arg=query,
    )


def open_tab(page, name):
    """Clicks on the view's group, and then on the view."""
    group = next(group for group, views in GROUPS.items() if name in views)
    link = page.locator(".at-groups a", has_text=group)
    if link.get_attribute("aria-current") != "true" or len(GROUPS[group]) == 1:
        link.click()
        expect(link).to_have_attribute("aria-current", "true")
    if name != GROUPS[group][0] or page.get_by_role("tab").count():
        page.get_by_role("tab", name=name).click()
    wait_for_address(page, tab=name)
    return shown(page)


def follow(page, **query):
    """Goes to an address as a link within the page does, which is quicker than loading it."""
    click = """(address) => {
      const link = document.body.appendChild(document.createElement("a"));
      link.setAttribute("href", address);
      link.click();
      link.remove();
    }"""
    page.evaluate(click, f"?{urlencode(query)}")
    wait_for_address(page, **query)
    return shown(page)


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
