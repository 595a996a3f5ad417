"""The code under test: each case's problem file, the candidate, and their models."""

from __future__ import annotations

import copy
import gc
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import arena
import constants
import inputs
import interpreter
import models
import modes
import problem
import torch
import weights
from buffers import Buffers

# Beyond so many bytes for a call and its weights, a copy in float64 could exhaust the worker's memory.
WIDEST_BYTES = 256 << 20


class Answerer(NamedTuple):
    """One form of a case's model."""

    call: Callable[..., Any]
    buffers: Buffers
    wide: torch.dtype | None = None  # what its inputs must be cast to


class Loader:
    """Its dictionaries are by the index of a case that is no variant."""

    def __init__(self, config: dict[str, Any], device: torch.device, artifact: str, candidate: str | None) -> None:
        self.config, self.device, self.artifact, self.candidate_file = config, device, artifact, candidate
        self.candidate: constants.Candidate | None = None
        self.sources: dict[int, inputs.Source] = {}
        self.eager: dict[int, Any] = {}
        self.answerers: dict[int, dict[int, Answerer]] = {}

    def construct(self, index: int, seed: bytes, exchange: weights.Exchange) -> None:
        self.answerers[index], self.eager[index] = {}, None
        if not self.sources:
            self.import_problems()
        names, case = self.sources[index].module, self.config["Cases"][index]
        if self.candidate_file:
            self.candidate = self.candidate or self.import_candidate(self.candidate_file, names)
            self.candidate.follow(names)
            model = weights.construct_candidate(self.candidate.module.ModelNew, names, seed, self.config, exchange)
        else:
            model = weights.construct_reference(names, seed, self.config, exchange)
        modes.apply(model, case["candidate_mode"] if self.candidate_file else self.config["mode"])
        model = self.eager[index] = model.to(self.device)
        eager = Answerer(model, Buffers(model, case, self.device))
        self.answerers[index] = {arena.BASELINE: eager, arena.ORACLE: eager}
        if not self.candidate_file and self.config["oracle"] != self.config["precision"]:
            self.answerers[index][arena.ORACLE] = self.widened(index, models.TYPES[self.config["oracle"]])
        if not self.candidate_file and self.config["compile"]:
            self.answerers[index][arena.BASELINE] = eager._replace(call=torch.compile(model, dynamic=False))
        gc.freeze()  # so that no collection walks all of torch on the clock

    def answerer(self, index: int, who: int) -> Answerer:
        """The widest is made only when it is first asked for, as most evaluations never need it."""
        if self.candidate:
            self.candidate.follow(self.sources[index].module)
        answerers = self.answerers[index]
        if who not in answerers:
            is_small = self.config["Cases"][index]["bytes"] <= WIDEST_BYTES
            answerers[who] = self.widened(index, torch.float64) if is_small else answerers[arena.ORACLE]
        return answerers[who]

    def widened(self, index: int, dtype: torch.dtype) -> Answerer:
        self.answerers[index][arena.BASELINE].buffers.reset()
        model = models.cast_model(copy.deepcopy(self.eager[index]), dtype)
        return Answerer(model, Buffers(model, self.config["Cases"][index], self.device), dtype)

    def import_problems(self) -> None:
        """All come before the candidate, whose modules may have the names of the reference's."""
        problem.use_reference_folder()
        self.prepare_for(problem.HERE, problem.REFERENCE)
        for index in sorted({case["Model"] for case in self.config["Cases"]}):
            name = f"problem_{index}"
            source = problem.read(os.path.join(problem.HERE, name + ".py"))
            module = problem.load_problem(name, os.path.join(problem.REFERENCE, name + ".py"), source)
            self.sources[index] = inputs.Source(module, self.device if self.config["gpu"] else None)

    def import_candidate(self, name: str, names: Any) -> constants.Candidate:
        source = os.path.join(self.artifact, "source")
        self.prepare_for(self.artifact, problem.REFERENCE, source)
        reference = problem.read(os.path.join(problem.REFERENCE, self.config["source"]))
        return constants.Candidate(os.path.join(source, name), reference, names)

    def prepare_for(self, built_in: str, *folders: str) -> None:
        """Get ready to import the code in some folders, whose build left its extensions in built_in."""
        sources = problem.sources_in(*folders)
        interpreter.allow_autotuning(sources)
        if problem.mentions("cpp_extension", sources):
            import extensions

            extensions.keep_in(os.path.join(built_in, "extensions"), building=False)
