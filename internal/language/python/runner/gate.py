"""Where a runner waits for its turn: after its imports, and before any code under test or GPU context."""

from __future__ import annotations

import os
import random
import sys
import time

import torch


def wait() -> None:
    reached, opened = os.environ.pop("KBENCH_GATE").split(":")
    while not os.path.exists(opened):
        # A clone wakes up in this loop, in a new workspace, and says so again.
        if not os.path.exists(reached):
            os.mkdir(reached)
        time.sleep(0.002)
    # Clones of one snapshot would all draw the same numbers.
    random.seed()
    torch.manual_seed(random.getrandbits(63))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
