"""Both workers' calls in one process, with no verifier. It needs torch, and the runner on PYTHONPATH."""

import collections
import contextlib
import json
import pathlib
import sys
import tempfile
import types
from unittest import mock

import arena
import calling
import describe
import inputs
import models
import outputs
import problem
import signature
import torch
import weights
from loader import Loader
from memory import HOST, Layout, Memory

models.settle()
POISON, STATE, SLOT = 0x7A, 1 << 20, 1 << 14
KEYS = {
    **dict(precision="as_given", oracle="as_given", mode="train", weights="varied", side_effects=["arguments"]),
    **dict(gpu=False, device="cpu", compile=False, shrink=0, vary_inputs=True, allow_trivial=False, backward=False),
    **dict(source="kernel.py", timed=1, declared=None, check=""),
}


def function(**keys):
    return {"reference": "run", "candidate": "run", "inputs": "make", "destinations": "", **keys}


class Problem:
    def __init__(self, test, source, cases=({},), **keys):
        self.folder = pathlib.Path(test.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "reference").mkdir()
        source = "import torch\nfrom torch import nn\n" + source
        (self.folder / "reference/kernel.py").write_text(source)
        config = {**KEYS, "function": function(), "cases": list(cases), "variables": list(cases), **keys}
        self.memory = torch.zeros(STATE + 64 * 2 * SLOT, dtype=torch.uint8)
        self.host = Memory(self.memory.data_ptr(), HOST)
        self.arena = types.SimpleNamespace(
            slot=lambda arg: (STATE + 2 * SLOT * arg, SLOT),
            words=collections.defaultdict(int, {arena.POISON: POISON}),
            bytes=memoryview(self.memory.numpy()),
        )
        with self.as_worker():
            described = [describe.describe_case(source.encode(), i, config) for i in range(len(cases))]
            signature.write(described, config, self.folder)
        self.reference = self.load(None)
        self.args = self.reference.config["Args"]

    @contextlib.contextmanager
    def as_worker(self):
        with mock.patch.multiple(problem, HERE=str(self.folder), REFERENCE=str(self.folder / "reference")):
            with mock.patch.object(sys, "path", list(sys.path)), mock.patch("gc.freeze"):
                yield

    def load(self, candidate, index=0):
        config = json.loads((self.folder / "signature.json").read_text())
        loader = Loader(config, HOST, str(self.folder), candidate)
        with self.as_worker():
            loader.construct(index, bytes(32), weights.Exchange(self.arena, self.host, config["Cases"][index]))
        return loader

    def candidate(self, source):
        (self.folder / "source").mkdir(exist_ok=True)
        (self.folder / "source/kernel.py").write_text(source)
        return self.load("kernel.py")

    def names(self, kind):
        return [arg["Name"] for arg in self.args if arg["Kind"] == kind]

    def layout(self, loader, case=0):
        return Layout(self.arena, loader.config["Args"], loader.config["Cases"][case])

    def drawn(self, seed=1, case=0):
        """Two calls' inputs, each by name."""
        layout = self.layout(self.reference, case)
        self.reference.sources[layout.case["Model"]].fill(layout, self.host, 2, bytes([seed]) * 32)
        rows = inputs.arguments(layout, self.host, range(2))
        return [{name: copied(value) for name, value in zip(self.names("in"), row)} for row in rows]

    def answer(self, loader, seed=1, case=0, who=arena.BASELINE):
        """A call's outputs by name."""
        self.drawn(seed, case)
        layout = self.layout(loader, case)
        answerer = loader.answerer(layout.case["Model"], who)
        (row,) = inputs.arguments(layout, self.host, range(1), answerer.wide)
        found = outputs.tensors_of(calling.adapt(answerer.call, layout, None)(*row), len(layout.outputs))
        return {name: tensor.clone() for name, tensor in zip(self.names("out"), found)}

    def wrong_in(self, source):
        """The outputs in which a candidate differs."""
        got, want = self.answer(self.candidate(source)), self.answer(self.reference)
        return [
            name for name in want if got[name].shape != want[name].shape or not got[name].allclose(want[name], 1e-4, 1e-5)
        ]


def copied(value):
    return value.clone() if isinstance(value, torch.Tensor) else value
