"""The code under test: each case's problem file, the candidate, and their models."""

from __future__ import annotations

import contextlib
import copy
import gc
import os
from typing import Any, NamedTuple

import arena
import constants
import functions
import gradients
import inputs
import interpreter
import kinks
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

    call: Any  # for calling.adapt
    buffers: Buffers
    wide: torch.dtype | None = None  # what its inputs must be cast to


class Loader:
    """Its dictionaries are by the index of a case that is no variant."""

    def __init__(self, config: dict[str, Any], device: torch.device, artifact: str, candidate: str | None) -> None:
        self.config, self.device, self.artifact, self.candidate_file = config, device, artifact, candidate
        self.candidate: constants.Candidate | None = None
        self.sources: dict[int, inputs.Source] = {}
        self.eager: dict[int, Any] = {}
        self.places: dict[int, dict[str, gradients.Place]] = {}  # of the reference's parameters, in this side's model
        self.answerers: dict[int, dict[int, Answerer]] = {}

    def construct(self, index: int, seed: bytes, exchange: weights.Exchange) -> None:
        self.answerers[index], self.eager[index] = {}, None
        if not self.sources:
            self.import_problems()
        names, case = self.sources[index].module, self.config["Cases"][index]
        if self.candidate_file:
            self.candidate = self.candidate or self.import_candidate(self.candidate_file, names)
            self.candidate.follow(names)
        if self.config["function"]:
            model = self.find_function(index)
        elif self.candidate:
            model = weights.construct_candidate(self.candidate.module.ModelNew, names, seed, self.config, exchange)
        else:
            model = weights.construct_reference(names, seed, self.config, exchange)
        if "gradients" in case:
            self.places[index] = gradients.find_parameters(model, case, exchange.tensors() if self.candidate else None)
        modes.apply(model, case["candidate_mode"] if self.candidate else self.config["mode"])
        model = self.eager[index] = model.to(self.device)
        eager = self.answerer_for(index, model)
        self.answerers[index] = {arena.BASELINE: eager, arena.ORACLE: eager}
        if not self.candidate and self.config["oracle"] != self.config["precision"]:
            self.answerers[index][arena.ORACLE] = self.widened(index, models.TYPES[self.config["oracle"]])
        if not self.candidate and self.config["compile"]:
            self.answerers[index][arena.BASELINE] = self.answerer_for(index, model, compiled=True)
        gc.freeze()  # so that no collection walks all of torch on the clock

    def find_function(self, index: int) -> functions.Function:
        """In a candidate's worker, the case and its variants take the candidate's convention in place of the reference's."""
        if not self.candidate:
            return functions.Function(self.sources[index].module, self.config["function"]["reference"])
        module, name = self.candidate.module, self.config["function"]["candidate"]
        function = functions.Function(module, name)
        convention = functions.candidate_convention(module, name, self.config["Cases"][index])
        for case in self.config["Cases"]:
            if case["Model"] == index:
                case["convention"] = convention
        return function

    def answerer_for(self, index: int, model: Any, wide: torch.dtype | None = None, compiled: bool = False) -> Answerer:
        case = self.config["Cases"][index]
        call = model.forward if self.config["function"] else model
        if compiled:
            call = torch.compile(call, dynamic=False)
        if "gradients" in case:
            call = gradients.Backward(call, dict(model.named_parameters()), self.places[index])
        return Answerer(call, Buffers(model, case, self.device), wide)

    def answerer(self, index: int, who: int) -> Answerer:
        """The widest is made only when it is first asked for, as most evaluations never need it."""
        if self.candidate:
            self.candidate.follow(self.sources[index].module)
        answerers = self.answerers[index]
        if who not in answerers:
            is_small = self.config["Cases"][index]["bytes"] <= WIDEST_BYTES
            answerers[who] = self.widest(index) if is_small else answerers[arena.ORACLE]
        return answerers[who]

    def widest(self, index: int) -> Answerer:
        wide = self.widened(index, torch.float64)
        if "gradients" not in self.config["Cases"][index]:
            return wide
        return wide._replace(call=kinks.Explorer(wide.call, self.answerer_for(index, self.eager[index]).call))

    def widened(self, index: int, dtype: torch.dtype) -> Answerer:
        self.answerers[index][arena.BASELINE].buffers.reset()
        model = models.cast_model(copy.deepcopy(self.eager[index]), dtype)
        return self.answerer_for(index, model, dtype)

    def import_problems(self) -> None:
        """All come before the candidate, whose modules may have the names of the reference's."""
        problem.use_reference_folder()
        self.prepare_for(problem.HERE, problem.REFERENCE)
        gpu, indices = self.device if self.config["gpu"] else None, sorted({case["Model"] for case in self.config["Cases"]})
        if self.config["function"]:
            with models.repeatable():
                module = problem.load_functions(self.config["source"])
            self.sources = {i: inputs.Source(module, gpu, functions.drawer(module, self.config, i)) for i in indices}
            return
        for index in indices:
            name = f"problem_{index}"
            source = problem.read(os.path.join(problem.HERE, name + ".py"))
            module = problem.load_problem(name, os.path.join(problem.REFERENCE, name + ".py"), source)
            self.sources[index] = inputs.Source(module, gpu)

    def import_candidate(self, name: str, names: Any) -> constants.Candidate:
        source = os.path.join(self.artifact, "source")
        self.prepare_for(self.artifact, problem.REFERENCE, source)
        reference = problem.read(os.path.join(problem.REFERENCE, self.config["source"]))
        with models.repeatable() if self.config["function"] else contextlib.nullcontext():
            return constants.Candidate(os.path.join(source, name), reference, names, problem.candidate_entry(self.config))

    def prepare_for(self, built_in: str, *folders: str) -> None:
        """Get ready to import the code in some folders, whose build left its extensions in built_in."""
        sources = problem.sources_in(*folders)
        interpreter.prepare(sources)
        if problem.mentions("cpp_extension", sources):
            import extensions

            extensions.keep_in(os.path.join(built_in, "extensions"), building=False)
