"""Runs a PsychoPy script with a simulated participant, who sees each grating and presses real keys through X.

    python participant.py CRASH_AT_TRIAL SCRIPT [ARGUMENTS]

It prints each answer's true response time. A grating in the middle gets "right" if it is seen, else "left".
A disc gets a rating from 1 to 7 that rises with its saturation.
"""

import os
import random
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from psychopy import visual
from Xlib import XK, X, display
from Xlib.ext import xtest

THRESHOLD = 0.05

crash_at_trial, sys.argv = int(sys.argv[1]), sys.argv[2:]
screen, executor, rng = display.Display(), ThreadPoolExecutor(1), random.Random(0)
trial_count, is_responding = 0, False


def press_key(key):
    for event_type in (X.KeyPress, X.KeyRelease):
        xtest.fake_input(screen, event_type, screen.keysym_to_keycode(XK.string_to_keysym(key)))
        screen.sync()
        time.sleep(0.05)


def send_response(key, onset_s):
    time.sleep(rng.uniform(0.3, 0.5))
    print("rt_s", time.time() - onset_s, flush=True)
    press_key(key)


def measure_contrast(grating):
    """A dithered image's peak contrast, from the mean luminance of its middle rows."""
    if isinstance(grating, visual.GratingStim):
        return grating.contrast
    middle = len(grating.image) // 2
    return np.abs((((grating.image[middle - 8 : middle + 8] + 1) * 127.5 / 128) ** 2.2).mean(axis=0) - 1).max()


def handle_grating_draw(grating):
    global trial_count, is_responding
    if is_responding:
        return
    trial_count, is_responding = trial_count + 1, True
    if trial_count == crash_at_trial:
        os._exit(1)
    seen = rng.random() < 1 / (1 + (THRESHOLD / measure_contrast(grating)) ** 5)
    when_seen, when_unseen = (grating.pos[0] > 0, rng.random() < 0.5) if grating.pos[0] else (True, False)
    right = when_seen if seen else when_unseen
    grating.win.callOnFlip(lambda: executor.submit(send_response, "Right" if right else "Left", time.time()))


def handle_disc_draw(disc):
    global is_responding
    if not is_responding:
        is_responding, rgb = True, (disc.fillColor + 1) / 2
        key = str(1 + round(6 * (1 - rgb.min() / rgb.max())))
        disc.win.callOnFlip(lambda: executor.submit(send_response, key, time.time()))


def handle_text_draw(text):
    global is_responding
    if text.text == "+":
        is_responding = False
    elif "space bar" in text.text and not hasattr(text, "dismissal"):
        text.dismissal = executor.submit(press_key, "space")


def patch_draw(stimulus_class, callback):
    draw = stimulus_class.draw
    stimulus_class.draw = lambda self, *arguments, **options: (callback(self), draw(self, *arguments, **options))


patch_draw(visual.GratingStim, handle_grating_draw)
patch_draw(visual.ImageStim, handle_grating_draw)
patch_draw(visual.Circle, handle_disc_draw)
patch_draw(visual.TextStim, handle_text_draw)
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")
