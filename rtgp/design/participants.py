"""How participants reach an experiment, how they are assigned, and what they see at its end."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, AnyHttpUrl, Field, StrictBool

from rtgp.design.errors import FieldError
from rtgp.design.parameters import Categorical, Parameter
from rtgp.design.types import FrozenModel, Label, restrict_to

_BUILT_IN_PAGE = re.compile(r"/pages/[a-z]+\.html")
PAGE_TEXT_NAMES = (
    *("start", "continue", "agree", "decline", "declined", "keys", "sound", "practice", "practice_end"),
    *("progress", "break", "finishing", "end_title", "end", "favourite", "restart", "unreachable"),
    *("reconnecting", "slow", "media", "expired", "closed", "deleted", "broken", "resume_question"),
    *("resume_no", "resume_yes", "tie", "confidence_question", "confidence_low", "confidence_high", "skip"),
    *("rating_low", "rating_high", "submit", "invalid_number", "change_sign", "target"),
)
MAX_ANSWERS = 9  # one for each digit key


def _parse_url(text: str) -> AnyHttpUrl:
    if re.fullmatch(r"(?i)https?://[^\s\x00-\x1f\x7f]+", text):
        try:
            return AnyHttpUrl(text)
        except ValueError:
            pass
    raise ValueError(f"{text!r:.80} is not a web address, such as https://lab.example.org")


def _get_origin(text: str) -> str:
    """As a browser writes it: in lower case, and without a default port."""
    url = _parse_url(text)
    port = "" if (url.scheme, url.port) in (("http", 80), ("https", 443)) else f":{url.port}"
    return f"{url.scheme}://{url.host}{port}"


def _validate_url(text: str) -> str:
    _parse_url(text)
    return text


def _validate_page(text: str) -> str:
    return text if _BUILT_IN_PAGE.fullmatch(text) else _validate_url(text)


def _validate_origin(text: str) -> str:
    origin = _get_origin(text)
    if "*" in origin:
        raise ValueError("wildcards are not allowed; list each origin")
    if str(_parse_url(text)) != f"{origin}/":
        raise ValueError(f"an origin has no path; write {origin}")
    return origin


def _validate_distinct(labels: list[str]) -> list[str]:
    if len(set(labels)) < len(labels):
        raise ValueError(f"must list each name once, got {labels!r:.80}")
    return labels


Labels = Annotated[list[Label], Field(max_length=32), AfterValidator(_validate_distinct)]
Url = Annotated[str, Field(max_length=2000)]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]


class Participants(FrozenModel):
    page_url: Annotated[Url, AfterValidator(_validate_page)] | None = None
    """The lab's own page, to which the experiment's link leads; or a built-in one, such as `/pages/contrast.html`."""
    allowed_origins: list[Annotated[Url, AfterValidator(_validate_origin)]] = Field(default=[], max_length=20)
    """Origins, beside that of `page_url`, whose pages may run sessions."""
    completion_url: Annotated[Url, AfterValidator(_validate_url)] | None = None
    """Where the browser goes once the last response is acknowledged."""
    show_estimate: StrictBool = False
    """Whether a session's token may read that session's estimate."""
    groups: Labels = Field(default=[])
    """The groups that people can be in. Someone whose enrolment and link name none is assigned one."""
    conditions: Labels = Field(default=[])
    """The conditions that a session can have, assigned in the same way."""
    language: Annotated[str, Field(max_length=35, pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8})*$")] = "en"
    """Of the built-in page, as a tag such as `de` or `pt-BR`."""
    title: Label | None = None
    consent: Text | None = None
    """What a visitor must agree to before a session starts."""
    instructions: Text | None = None
    question: Label | None = None
    answers: Labels = Field(default=[])
    """The buttons' labels: for choices 1 and 0, or for each option, rating, position or category."""
    answer_parameter: Label | None = None
    """In forced choice with media: the parameter whose category is each item's correct answer."""
    texts: dict[Annotated[str, *restrict_to(PAGE_TEXT_NAMES)], Text] = Field(default={})
    """Replacements for the page's other texts, by name."""

    def validate_answers(
        self, parameters: Mapping[str, Parameter], guess_rate: float, has_media: bool, answer_count: int = 2
    ) -> None:
        """Check the page's answers against the experiment. `guess_rate` is 0 except in forced choice.

        `answer_count` is the number of buttons that `answers` labels, which leaves out that of a tie.
        """
        name = self.answer_parameter
        if guess_rate and has_media and (name or self.page_url is None):
            parameter = parameters.get(name or "")
            if not isinstance(parameter, Categorical) or len(parameter.categories) > MAX_ANSWERS:
                problem = f"must name the parameter whose categories, at most {MAX_ANSWERS}, are the correct answers"
                raise FieldError(("answer_parameter",), f"{problem}; got {name!r}")
            if abs(guess_rate - 1 / (answer_count := len(parameter.categories))) > 0.01:
                problem = f"has {answer_count} categories, so set chance = {1 / answer_count:.4g}; got {guess_rate:g}"
                raise FieldError(("answer_parameter",), problem)
        elif name:
            raise FieldError(("answer_parameter",), "applies only to forced choice with uploaded media")
        if self.answers and len(self.answers) != answer_count:
            raise FieldError(("answers",), f"must have {answer_count} labels, got {len(self.answers)}")

    @property
    def origins(self) -> list[str]:
        """Every other origin whose pages may run sessions."""
        if self.page_url is None or _BUILT_IN_PAGE.fullmatch(self.page_url):
            return self.allowed_origins
        return [_get_origin(self.page_url), *self.allowed_origins]
