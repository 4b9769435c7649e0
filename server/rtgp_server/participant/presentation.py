"""What a built-in page needs beside the trials: its texts and its media, and the trials of a preview."""

import tomllib
from pathlib import Path
from typing import Literal

import numpy as np
from fastapi import APIRouter
from pydantic import Field

from rtgp.design.experiment import Experiment
from rtgp.design.region import Region
from rtgp.design.response_types import TIE
from rtgp.design.types import Stimulus
from rtgp_server.api.dependencies import JoinerDep, ServicesDep
from rtgp_server.api.schemas import Reply
from rtgp_server.storage.media import MediaEntry, list_media

PREVIEW_TRIAL_COUNT = 6
TEXTS_BY_LANGUAGE: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_name("texts.toml").read_text(encoding="utf-8")
)

router = APIRouter(tags=["participants"])


class Answer(Reply):
    choice: int | str
    """The response's choice or rating; with `answer_parameter` a category, or else with `alternatives` a position."""
    label: str


class Presentation(Reply):
    task: str
    language: str
    title: str
    consent: str | None
    instructions: str
    question: str
    slot_names: list[str]
    """The keys of a comparison's stimulus; empty for a single stimulus."""
    answer_field: Literal["choice", "rating", "value", "selected"]
    """The field of the response that takes the answer."""
    answers: list[Answer]
    confidence_levels: int | None
    answer_parameter: str | None
    texts: dict[str, str]
    media: list[MediaEntry]


class PreviewTrial(Reply):
    stimulus: Stimulus
    target: int | None = Field(default=None, exclude_if=lambda target: target is None)
    source: str
    block: int
    timeout_s: float | None
    trials_done: int
    max_trials: int


@router.get("/v1/experiments/{experiment_id}/presentation")
def get_presentation(server: ServicesDep, joiner: JoinerDep) -> Presentation:
    """The texts of the experiment's page, in its language, and the list of its media files."""
    experiment, media = joiner.experiment.experiment, list_media(server.database, joiner.experiment.id)
    settings = experiment.participants
    translations = TEXTS_BY_LANGUAGE.get(settings.language.partition("-")[0].lower(), {})
    texts = TEXTS_BY_LANGUAGE["en"] | translations | settings.texts
    variant = "alternatives" if experiment.alternatives else experiment.task
    variant = "identification" if settings.answer_parameter else variant
    instructions = (media and texts.get(f"{variant}_media_instructions")) or texts[f"{variant}_instructions"]
    is_sound_pair = variant == "pair" and any(entry.media_type.startswith("audio/") for entry in media)
    return Presentation(
        task=experiment.task,
        language=settings.language,
        title=settings.title or texts["title"],
        consent=settings.consent,
        instructions=settings.instructions or instructions,
        question=settings.question or texts[f"{variant}_question"],
        slot_names=[*experiment.layout.slot_names] if experiment.layout.is_comparison else [],
        answer_field="selected" if experiment.alternatives else experiment.response_type.field_name,
        answers=_list_answers(experiment, texts, is_sound_pair),
        confidence_levels=experiment.confidence_levels,
        answer_parameter=settings.answer_parameter,
        texts=texts,
        media=media,
    )


@router.get("/v1/experiments/{experiment_id}/preview")
def list_preview_trials(joiner: JoinerDep) -> list[PreviewTrial]:
    """The practice trials, then a few random ones within a first trial's limits. Nothing is stored."""
    experiment, rng = joiner.experiment.experiment, np.random.default_rng()
    schedule, region = experiment.schedule, Region(experiment.space)
    count = min(PREVIEW_TRIAL_COUNT, experiment.stop.max_trials)
    common = {"timeout_s": experiment.timeout_s, "max_trials": count, "block": 0, "trials_done": 0}
    practice = [
        {"stimulus": experiment.space.validate_stimulus(stimulus, bounded=False), "source": "practice"}
        for stimulus in schedule.practice
    ]
    stimuli = filter(None, (region.sample_stimulus(rng) for _ in range(count)))
    has_break = schedule.block_size is not None and schedule.block_size < experiment.stop.max_trials
    trials = [
        {"stimulus": stimulus, "source": "preview", "trials_done": index, "block": has_break and 2 * index // count}
        for index, stimulus in enumerate(stimuli)
    ]
    return [
        PreviewTrial.model_validate(
            {**common, **each, "target": experiment.alternatives and int(rng.integers(experiment.alternatives))}
        )
        for each in practice + trials
    ]


def _list_answers(experiment: Experiment, texts: dict[str, str], is_sound_pair: bool) -> list[Answer]:
    """The buttons, from left to right."""
    default_labels = _get_default_labels(experiment, texts, is_sound_pair)
    labels = experiment.participants.answers or default_labels.values()
    answers = [Answer(choice=choice, label=label) for choice, label in zip(default_labels, labels, strict=True)]
    if experiment.allow_ties:
        answers.insert(1, Answer(choice=TIE, label=texts["tie"]))
    return answers


def _get_default_labels(experiment: Experiment, texts: dict[str, str], is_sound_pair: bool) -> dict[int | str, str]:
    if name := experiment.participants.answer_parameter:
        return {label: label for label in experiment.space.get_labels(name)}
    if experiment.task == "pair":
        return {"a": texts["first" if is_sound_pair else "left"], "b": texts["second" if is_sound_pair else "right"]}
    if experiment.task == "yes_no":
        return {1: texts["yes"], 0: texts["no"]}
    if experiment.task == "forced_choice" and not experiment.alternatives:
        return {1: texts["correct"], 0: texts["wrong"]}
    choices = range(experiment.alternatives) if experiment.alternatives else experiment.response_type.choices
    return {choice: str(number) for number, choice in enumerate(choices, 1)}
