"""The code under test: each case's problem file, the candidate, and their models."""

from __future__ import annotations

import copy
import gc
import os
import pathlib
from typing import Any

import arena
import inputs
import models
import problem
import torch
from memory import Memory, tensor_at


def keep_extensions_in(folder: str, sources: list[pathlib.Path]) -> None:
    if problem.mentions_extensions(sources):
        import extensions

        extensions.keep_in(os.path.join(folder, "extensions"), building=False)


class Loader:
    """Its dictionaries are by the index of a case that is no variant."""

    def __init__(self, config: dict[str, Any], device: torch.device, artifact: str, candidate: str | None) -> None:
        self.config, self.device, self.artifact, self.candidate = config, device, artifact, candidate
        self.sources: dict[int, inputs.Source] = {}
        self.timed: dict[int, Any] = {}
        self.oracles: dict[int, Any] = {}
        self.candidate_class: Any = None

    def construct(self, index: int, seed: bytes, host: Memory) -> None:
        if index not in self.sources:
            self.sources[index] = inputs.Source(self.import_problem(index), self.device if self.config["gpu"] else None)
        names = self.sources[index].module
        if self.candidate and not self.candidate_class:
            self.candidate_class = self.import_candidate(self.candidate, names)
        model = models.construct(self.candidate_class or names.Model, names, seed)
        model = model.to(models.TYPES[self.config["precision"]])
        self.pass_weights(model, self.config["Cases"][index]["weights"], host)
        self.timed[index] = self.oracles[index] = model.to(self.device)
        if not self.candidate and self.config["oracle"] != self.config["precision"]:
            self.oracles[index] = copy.deepcopy(model).to(models.TYPES[self.config["oracle"]])
        if not self.candidate and self.config["compile"]:
            self.timed[index] = torch.compile(model, dynamic=False)
        gc.freeze()  # so that no collection walks all of torch on the clock

    def import_problem(self, index: int) -> Any:
        path = pathlib.Path(problem.HERE, f"problem_{index}.py")
        keep_extensions_in(problem.HERE, [path])
        return problem.load_problem(path.stem, str(path))

    def import_candidate(self, name: str, names: Any) -> Any:
        source = pathlib.Path(self.artifact, "source")
        keep_extensions_in(self.artifact, [pathlib.Path(names.__file__), *source.rglob("*.py")])
        return problem.load_candidate(str(source / name), names)

    def pass_weights(self, model: Any, weights: list[dict[str, Any]], host: Memory) -> None:
        """The reference writes its weights to the arena, and a candidate reads those whose names and shapes match."""
        own = models.state(model)
        for weight in weights:
            address = host.base + arena.HEADER_SIZE + weight["offset"]
            theirs = tensor_at(address, host.device, models.TYPES[weight["type"]], weight["shape"])
            mine = own.get(weight["name"])
            if mine is not None and not self.candidate:
                theirs.copy_(mine)
            elif mine is not None and mine.shape == theirs.shape:
                mine.copy_(theirs)
