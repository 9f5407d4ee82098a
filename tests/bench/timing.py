"""Times things in turn, so that a slow moment of the machine falls on all of them."""

import math
import statistics
import subprocess
import time
from functools import partial


def command(*words):
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def fastest(steps, scratch=None, rounds=7, seconds=3):
    """The least time of each step. One that has used `seconds` sits out the later rounds.

    `scratch` is emptied before each run, since replacing a file costs more than writing a new one.
    """
    times = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            if sum(times[name]) > seconds:
                continue
            for old in scratch.iterdir() if scratch else ():
                old.unlink()
            start = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - start)
    return {name: min(each) for name, each in times.items()}


def summary(what, ratios):
    """Prints the geometric mean of `ratios`, which are by name, and their extremes."""
    ratios = {name: ratio for name, ratio in ratios.items() if not math.isnan(ratio)}
    if ratios:
        low, high = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
        print(
            f"== {what}: {statistics.geometric_mean(ratios.values()):.2f}x over {len(ratios)}, "
            f"from {ratios[low]:.2f}x ({low}) to {ratios[high]:.2f}x ({high})",
            flush=True,
        )
