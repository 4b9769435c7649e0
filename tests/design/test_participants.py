import pytest
from pydantic import ValidationError

from rtgp.design.participants import Participants


@pytest.mark.parametrize(
    ("written", "origin"),
    [
        ("https://Lab.Example.org/", "https://lab.example.org"),
        ("https://lab.example.org:443", "https://lab.example.org"),
        ("http://[::1]:8080", "http://[::1]:8080"),
        ("https://münchen.example", "https://xn--mnchen-3ya.example"),
    ],
)
def test_origins_are_kept_as_browsers_send_them(written, origin):
    assert Participants(allowed_origins=[written]).origins == [origin]


def test_the_labs_page_may_run_sessions():
    assert Participants(page_url="http://localhost:8080/study/?arm=2").origins == ["http://localhost:8080"]
    assert Participants(page_url="/pages/contrast.html").origins == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"allowed_origins": ["https://lab.example.org/study"]}, "write https://lab.example.org"),
        ({"allowed_origins": ["https://*.example.org"]}, "wildcards"),
        ({"allowed_origins": ["*"]}, "not a web address"),
        ({"page_url": "lab.example.org/study"}, "not a web address"),
        ({"page_url": "//lab.example.org"}, "not a web address"),
        ({"page_url": "https://lab.example.org/\r\nX: 1"}, "not a web address"),
        ({"completion_url": "javascript:alert(1)"}, "not a web address"),
        ({"completion_url": "http://["}, "not a web address"),
    ],
)
def test_bad_addresses_are_explained(settings, message):
    with pytest.raises(ValidationError, match=message):
        Participants(**settings)
