"""What a person does in the console."""

from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from live_server import TOKENS

from autotune.bundled.serve_apps.console.navigation import GROUPS

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

HOSTILE = "<img src=x onerror=alert(1)>{{7*7}}${7*7}"
_WAIT_UNTIL_QUIET = """() => new Promise((resolve) => {
  let timer;
  // On a machine so busy that the page's polls leave no gap, it goes on after this long.
  setTimeout(resolve, 30000);
  const restart = () => {
    clearTimeout(timer);
    if (!document.body.classList.contains("at-busy")) timer = setTimeout(finish, 250);
  };
  const observer = new MutationObserver(restart);
  const finish = () => resolve(observer.disconnect());
  observer.observe(document.body, { attributeFilter: ["class"] });
  restart();
})"""


def settle(page):
    """Waits until no request has been open for a moment, since the answer to one often starts the next."""
    page.evaluate(_WAIT_UNTIL_QUIET)


def sign_in(page, server, name):
    """Gives a token as the password, which the browser then remembers.

    Playwright's own `http_credentials` would turn the browser's cache off, and make each reload slow.
    """
    page.goto(server.url.replace("://", f"://user:{TOKENS[name]}@") + "/manifest.json")


@contextmanager
def dismissing_password_prompts(page):
    """A request that is refused its password waits until the browser's prompt is answered."""
    devtools = page.context.new_cdp_session(page)

    def answer(method, **options):
        def send(event):
            # A request may still be under way when the block ends.
            with suppress(playwright.Error):
                devtools.send(method, {"requestId": event["requestId"], **options})

        return send

    cancel = {"response": "CancelAuth"}
    devtools.on("Fetch.requestPaused", answer("Fetch.continueRequest"))
    devtools.on("Fetch.authRequired", answer("Fetch.continueWithAuth", authChallengeResponse=cancel))
    devtools.send("Fetch.enable", {"handleAuthRequests": True})
    yield
    devtools.detach()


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
    options = page.get_by_role("listbox").get_by_role("option")
    names = options.evaluate_all("(options) => options.map((option) => option.ariaLabel)")
    box.blur()
    return names


def import_files(tab, files, attached=(), **fields):
    tab.locator("input[name=file]").set_input_files(files)
    tab.locator("input[name=attached]").set_input_files(list(attached))
    for name, value in fields.items():
        tab.locator(f"input[name={name}]").fill(value)
    tab.get_by_role("button", name="Import", exact=True).click()
