"""Ratings in PsychoPy: how much do you like this colour, from 1 to 7?

Put rtgp_client.py beside this file. With `rtgp serve` running:

    rtgp create examples/psychopy/rating.toml      # prints the link
    python rating.py "LINK" p01

Escape quits. The same command resumes the session.
"""

import argparse
import colorsys

from psychopy import core, data, visual
from psychopy.hardware import keyboard

from rtgp_client import AdaptiveHandler

GAP_S = 0.5
RATING_KEYS = list("1234567")  # as rating_levels in rating.toml

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("link")
parser.add_argument("participant")
arguments = parser.parse_args()

trials = AdaptiveHandler(arguments.link, arguments.participant)
experiment = data.ExperimentHandler(dataFileName=f"data/{arguments.participant}")
experiment.addLoop(trials)

window = visual.Window(units="height", fullscr=True)
disc = visual.Circle(window, radius=0.2, edges=128)
question = visual.TextStim(
    window, "How much do you like it?\n1: not at all    7: very much", pos=(0, -0.33), height=0.04
)
fixation = visual.TextStim(window, "+", height=0.04)
keys = keyboard.Keyboard()


def wait_for_gap():
    """Draw the fixation cross until the next trial is ready."""
    gap_timer = core.CountdownTimer(GAP_S)
    while gap_timer.getTime() > 0 or not trials.ready:
        fixation.draw()
        window.flip()


def present_disc():
    """Return the key, once it is released. Its `rt` runs from the flip that first shows the disc to the press."""
    window.callOnFlip(keys.clock.reset)
    window.callOnFlip(keys.clearEvents)
    while True:
        disc.draw()
        question.draw()
        window.flip()
        if presses := keys.getKeys([*RATING_KEYS, "escape"]):
            return presses[0]


wait_for_gap()
for stimulus in trials:
    rgb = colorsys.hsv_to_rgb(stimulus["hue"] / 360, stimulus["saturation"], 0.9)
    disc.fillColor = [2 * channel - 1 for channel in rgb]
    key = present_disc()
    if key.name == "escape":
        break
    trials.addResponse(rating=int(key.name), rt=key.rt)
    experiment.nextEntry()
    wait_for_gap()

window.close()
core.quit()
