import pickle
from dataclasses import replace

import numpy as np

from rtgp.design.experiment import Experiment
from rtgp.design.trials import Trial
from rtgp.session.history import History
from rtgp_server.workers import history_transfer
from rtgp_server.workers.history_transfer import HistoryDecoder, HistoryEncoder
from tests.support.api import ONE_PARAMETER_EXPERIMENT

EXPERIMENT = Experiment.model_validate(ONE_PARAMETER_EXPERIMENT)


def test_only_new_trials_are_sent():
    encoder, trials = HistoryEncoder(), [Trial({"x": index / 100}, 1) for index in range(100)]
    encoder.encode_history("a", History(EXPERIMENT, trials[:99], seed=0))
    delta = encoder.encode_history("a", History(EXPERIMENT, trials, seed=0))
    assert delta.new_trials == trials[99:]
    assert "experiment" not in delta.fields


def test_histories_arrive_whole_through_evictions_exclusions_and_amendments(monkeypatch):
    monkeypatch.setattr(history_transfer, "MAX_CACHED_TRIALS", 5 * history_transfer.SESSION_OVERHEAD_TRIALS)
    monkeypatch.setattr(history_transfer, "MAX_SHARED_OBJECTS", 3)
    encoder, decoder, rng = HistoryEncoder(), HistoryDecoder(), np.random.default_rng(0)
    histories = {key: History(EXPERIMENT, (), seed) for seed, key in enumerate("abcdef")}
    for step in range(400):
        key = str(rng.choice(list(histories)))
        history = replace(histories[key], trials=(*histories[key].trials, Trial({"x": rng.random()}, 1)))
        if step % 17 == 0:
            history = replace(history, trials=(replace(history.trials[0], excluded=step % 2), *history.trials[1:]))
        if step % 13 == 0:
            history = replace(history, experiment=EXPERIMENT.replace(name=str(step)))
        histories[key] = history
        decoded = decoder.decode_history(pickle.loads(pickle.dumps(encoder.encode_history(key, history))))
        assert decoded.experiment.name == history.experiment.name
        assert replace(decoded, experiment=history.experiment) == history
