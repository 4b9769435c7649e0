"""Fixtures for tests in headless Chromium."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import NODE_MODULES, find_chromium


def skip_or_fail(reason):
    """Skip a test whose dependency is missing; in CI, fail it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


# Not session-scoped: Playwright keeps an event loop running, which makes `asyncio.run` fail in other tests.
@pytest.fixture(scope="module")
def browser():
    executable_path = find_chromium()
    if executable_path is None:
        skip_or_fail("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable_path)
        yield browser
        browser.close()


@pytest.fixture
def new_page(browser):
    """Opens a page in a fresh profile, with options of `browser.new_context`. Uncaught errors go to `page.errors`."""
    contexts = []

    def open_page(**options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options}))
        contexts[-1].set_default_timeout(60_000)
        page = contexts[-1].new_page()
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(error.message))
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def node_modules():
    if not (NODE_MODULES / "jspsych").is_dir():
        skip_or_fail("needs jsPsych: npm ci --prefix clients/js")


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def answer_all(page, stimulus_selector, end_selector, respond):
    """Call `respond()` each time `stimulus_selector` is visible, until `end_selector` is visible."""
    while page.evaluate(_WAIT_FOR_STIMULUS_OR_END, [stimulus_selector, end_selector]) == "stimulus":
        respond()


def wait_for_onset(page, stimulus_selector):
    """Wait until `stimulus_selector` has reached the screen, so that a press counts."""
    page.evaluate(_WAIT_FOR_STIMULUS_OR_END, [stimulus_selector, ":not(*)"])


def skip_gaps(page):
    page.add_init_script(
        "const original = setTimeout; window.setTimeout = (callback, ms) => original(callback, ms < 1000 ? 0 : ms)"
    )


def has_response(request):
    """Whether a Playwright request delivers a response to a trial."""
    return request.url.endswith("/next") and "response" in (request.post_data_json or {})


def route_responses(page, handler):
    """Call `handler(route)` for each request that delivers a response."""
    page.route("**/next", lambda route: handler(route) if has_response(route.request) else route.fallback())


def make_repeatable(page):
    """Seed the session and the page, and send no RTs: the script's timing would make the proposals nondeterministic."""
    page.add_init_script("""const originalFetch = fetch;
        let randomState = 1;
        Math.random = () => (randomState = (48271 * randomState) % 2147483647) / 2147483647;
        window.fetch = (url, options) => {
            const body = JSON.parse(options?.body ?? "{}");
            if ("participant" in body) body.seed = 0;
            delete body.response?.rt_s;
            delete body.response?.rt_ms;
            return originalFetch(url, options?.body ? { ...options, body: JSON.stringify(body) } : options);
        };""")


_WAIT_FOR_STIMULUS_OR_END = """async ([stimulus, end]) => {
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const isVisible = (selector) => document.querySelector(selector)?.checkVisibility({ visibilityProperty: true });
    for (const deadline_ms = performance.now() + 60000; !isVisible(stimulus); await waitForFrame()) {
        if (isVisible(end)) return "end";
        if (performance.now() > deadline_ms) throw new Error(`Timed out: ${document.documentElement.innerText}`);
    }
    await waitForFrame();
    await waitForFrame();  // a press before the stimulus reaches the screen would not count
    return "stimulus";
}"""


def wait_for_trial(page, index):
    """Wait until a page in tests/clients/pages displays trial `index`."""
    page.wait_for_function("(index) => window.visibleIndex === index", arg=index)


def answer_trial(page, index, key="y"):
    wait_for_trial(page, index)
    page.keyboard.press(key)


def expect_notice(page, text):
    """Assert that the client displays a notice that contains `text`."""
    expect(page.locator("#rtgp-notice")).to_contain_text(text, timeout=60_000)


def answer_resume_dialog(page, is_same_person):
    page.get_by_role("button", name="Yes, continue" if is_same_person else "No, start").click()


def read_storage(page):
    """Return all keys and values of localStorage and sessionStorage as one string."""
    return page.evaluate("JSON.stringify([{ ...localStorage }, { ...sessionStorage }])")
