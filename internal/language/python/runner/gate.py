"""Where a runner waits for its turn: after its imports, and before any problem, candidate or GPU context."""

from __future__ import annotations

import os
import random
import sys
import time


def lies_ahead() -> bool:
    return "KBENCH_GATE" in os.environ


def wait() -> None:
    if not lies_ahead():
        return
    reached, opened = os.environ.pop("KBENCH_GATE").split(":")
    while not os.path.exists(opened):
        # A clone wakes up in this loop, in a new workspace, and says so again.
        if not os.path.exists(reached):
            os.mkdir(reached)
        time.sleep(0.002)
    # Clones of one snapshot would all draw the same numbers.
    random.seed()
    if torch := sys.modules.get("torch"):
        torch.manual_seed(random.getrandbits(63))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
