"""The browser's Back and the review's keys, in Chromium and in Firefox.

Playwright cannot drive a stock Firefox, so Selenium does.
"""

import itertools
import shutil

import pytest
from playwright.sync_api import Error as PlaywrightError
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Keys

from tests.support.kafka.harness import eventually
from tests.support.server import TOKENS

pytestmark = pytest.mark.browser

NUMBERS = itertools.count()


class Tab:
    def shows(self, *texts):
        def check():
            try:
                shown = self.run("document.readyState == 'complete' && document.body.innerText")
            except self.errors:  # The page is changing.
                shown = ""
            assert all(text in (shown or "") for text in texts), shown

        eventually(check)


class ChromiumTab(Tab):
    errors = PlaywrightError

    def __init__(self, page):
        self.run, self.open, self.back = page.evaluate, page.goto, page.go_back
        self._keyboard = page.keyboard

    def press(self, *keys):
        for key in keys:
            self._keyboard.press(key)


class FirefoxTab(Tab):
    errors = WebDriverException

    def __init__(self, driver):
        self._driver, self.open, self.back = driver, driver.get, driver.back

    def run(self, script):
        return self._driver.execute_script(f"return {script}")

    def press(self, *keys):
        typed = (Keys.ENTER if key == "Enter" else key for key in keys)
        ActionChains(self._driver).send_keys(*typed).perform()


@pytest.fixture(scope="module")
def firefox(server):
    browser, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (browser and driver):
        pytest.skip("These tests need `firefox-esr` and `geckodriver` on the PATH.")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as session:
        session.get(f"{server.address}/?token={TOKENS['first']}")
        yield session


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    if request.param == "firefox":
        return FirefoxTab(request.getfixturevalue("firefox"))
    return ChromiumTab(request.getfixturevalue("visit")("/"))


@pytest.fixture
def questions(tab, server, given):
    """Opens the first of three questions, and returns their attribute and their entities."""
    attribute = f"trait{next(NUMBERS)}"
    names = [f"{attribute}-{number}" for number in range(3)]
    for name in names:
        given(name, crm={attribute: "Red"}, billing={attribute: "Blue"})
    eventually(lambda: len(server.get("/api/review", attribute=attribute).json["items"]) == 3)
    tab.open(f"{server.address}/review?attribute={attribute}")
    tab.shows(f"of {names[0]}")
    return attribute, names


def decided(server, attribute):
    return [row for row in server.get("/activity.csv").text.splitlines() if attribute in row]


def test_back_and_k_return_to_the_questions_just_seen(tab, server, questions):
    attribute, (first, second, third) = questions
    tab.press("2", "Enter")
    tab.shows(f"of {second}", "Applied.")
    tab.back()
    tab.shows(f"of {first}", "has its answer", "Undo")
    tab.press("Enter", "j")
    tab.shows(f"of {second}", "Confirm")
    assert len(decided(server, attribute)) == 1

    tab.press("x", "Enter")
    tab.shows(f"of {third}", "Confirm")
    tab.press("k")
    tab.shows(f"cleared {attribute} of {second}", "has its answer", "Applied.")
    tab.press("k")
    tab.shows(f"set {attribute} of {first} to Blue", "has its answer")
    tab.press("u")
    tab.shows(f"undid the correction of {attribute} of {first}", "Confirm")
    assert [server.values(name) for name in (first, second)] == [{attribute: "Red"}, {}]


def test_no_key_does_another_action_than_the_form_shows(tab, server, questions):
    attribute, (first, second, _) = questions
    tab.press("c", "Enter")
    tab.shows(f"of {first}", "Correct")
    assert tab.run("document.activeElement.matches('[name=other]:invalid')")
    tab.press(*"Tan", "Enter")
    tab.shows(f"of {second}", "Applied.")
    assert len(decided(server, attribute)) == 1

    server.post("/api/overrides", {"cluster_id": first, "attribute": attribute, "value": "Teal"})
    server.expect(first, {attribute: "Teal"})
    tab.open(f"{server.address}/entity?cluster_id={first}&attribute={attribute}")
    tab.run("document.querySelector('[value=lift]').click()")
    tab.run("document.querySelector('.decide [name=reason]').focus()")
    tab.press(*"Stale", "Enter")
    tab.shows("first lifted the override: Stale.")


def test_an_outcome_that_arrives_while_the_next_page_loads_does_not_cancel_it(visit):
    page, requests = visit("/"), []
    page.route("**/activity", lambda route: requests.append(route))
    page.evaluate(
        """() => {
            const notice = document.createElement("div");
            notice.innerHTML = "<b class=state></b>";
            notice.dataset.reloads = "";
            location.href = "/activity";
            setTimeout(() => showOutcome(notice, { outcome: "applied", outcome_text: "" }));
        }"""
    )
    while not requests:
        page.wait_for_timeout(200)
    requests[0].continue_()
    page.wait_for_url("**/activity", timeout=20_000)
