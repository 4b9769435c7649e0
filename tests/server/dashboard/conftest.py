import re

import pytest

SESSION_RESULTS_PATTERN = re.compile(r"/dashboard/sessions/\w+/results")
EMPTY_RESULTS = {"headline": "", "facts": {}, "pictures": [], "tables": []}


@pytest.fixture
def study(request):
    """A new experiment on `each_server` if the test uses that, else on `server`."""
    server = request.getfixturevalue("each_server" if "each_server" in request.fixturenames else "server")
    return Study(server.client())


@pytest.fixture
def open_dashboard(server, new_page):
    """Signs in at a page. Afterwards, checks that no script failed or was injected, and no other host was contacted."""
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    errors = page.errors
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith((server.url, "data:", "blob:")) or errors.append(request.url)
    )

    def sign_in(fragment, key=server.key, has_figures=False):
        page.unroute(SESSION_RESULTS_PATTERN)
        if not has_figures:  # rendering them takes the server seconds
            page.route(SESSION_RESULTS_PATTERN, lambda route: route.fulfill(json=EMPTY_RESULTS))
        page.goto(f"{server.url}/dashboard/#/{fragment}")
        page.get_by_label("Researcher's key").fill(key)
        page.keyboard.press("Enter")
        return page

    yield sign_in
    assert errors == []


class Study:
    def __init__(self, client):
        self.client = client
        self.settings = {
            "task": "yes_no",
            "model": "choice",
            "deadline_s": 600,
            "parameters": {"x": {"low": 0, "high": 1}},
        }
        self.id = client.create_experiment({"name": "<b>study</b>", **self.settings})["id"]

    def join(self, participant, trial_count=0, rt_s=0.6, **body):
        started = self.client.request(
            "POST", f"/v1/experiments/{self.id}/sessions", {"participant": participant, **body}
        )
        session = self.client.session(started["id"])
        levels = [index * 0.618 % 1 for index in range(trial_count)]
        if trial_count:
            session.add_trials([{"stimulus": {"x": x}, "choice": x > 0.5, "rt_s": rt_s} for x in levels])
        return session

    def get(self, path):
        return self.client.request("GET", f"/v1/dashboard/{path}")
