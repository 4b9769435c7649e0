"""Drives AEPsych in process. This runs in AEPsych's own environment, and so imports nothing of ours.

Each line of input is a JSON call of a `Driver` method, and gets one line of JSON back. A pair is a flat point, side a
first, as it is in rtgp.
"""

import json
import logging
import sys
import time
import warnings

import numpy as np
import torch
from aepsych.config import Config
from aepsych.strategy import SequentialStrategy


class Driver:
    def start(self, config: str, paired: bool, seed: int) -> None:
        torch.manual_seed(seed)
        np.random.seed(seed)
        self.paired = paired
        self.strategy = SequentialStrategy.from_config(Config(config_str=config))

    def ask(self) -> list[float]:
        point = self.strategy.gen()[0]
        return (point.T if self.paired else point).flatten().tolist()

    def tell(self, points: list[list[float]], choices: list[float]) -> None:
        x = torch.tensor(points, dtype=torch.float64)
        self.strategy.add_data(x.reshape(len(x), 2, -1).mT if self.paired else x, torch.tensor(choices).to(x))

    def tell_and_ask(self, point: list[float], choice: int) -> tuple[list[float], float]:
        """The next point, and the seconds that it took."""
        started = time.perf_counter()
        self.tell([point], [choice])
        return self.ask(), time.perf_counter() - started

    def predict(self, points: list[list[float]], probability_space: bool = True) -> list[float]:
        mean, _ = self.strategy.predict(torch.tensor(points, dtype=torch.float64), probability_space=probability_space)
        return mean.flatten().tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    replies, sys.stdout = sys.stdout, sys.stderr
    driver = Driver()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(driver, method)(**arguments)), file=replies, flush=True)
