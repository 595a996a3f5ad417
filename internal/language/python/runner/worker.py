"""The runner of torch workers: worker.py ARENA ARTIFACT [CANDIDATE].

It measures and judges nothing. Tensors cross as raw bytes, in slots that the verifier lays out.
"""

from __future__ import annotations

import copy
import ctypes
import gc
import json
import math
import os
import pathlib
import signal
import sys
from typing import Any

import arena
import devices
import gate
import models
import problem
import torch


class Worker:
    def __init__(self, path: str, artifact: str, candidate: str | None = None) -> None:
        self.config = json.loads(pathlib.Path(problem.HERE, "signature.json").read_text())
        self.artifact, self.candidate = artifact, candidate
        self.arena = arena.Arena(path)
        self.words = self.arena.words
        self.shared = torch.frombuffer(self.arena.data, dtype=torch.uint8)
        self.shared[arena.HEADER_SIZE :: 4096] = 0  # takes every page fault now, off the clock
        self.dtype = models.TYPES[self.config["precision"]]
        self.args = self.config["Args"]
        self.ins = [k for k, arg in enumerate(self.args) if arg["Kind"] == "in"]
        self.outs = [k for k, arg in enumerate(self.args) if arg["Kind"] == "out"]
        self.numbers = [self.args[k]["number"] for k in self.ins]
        self.gpu: bool = self.config["gpu"]
        self.device = (devices.Gpu if self.gpu else devices.Cpu)(self.shared)
        self.memory = self.shared  # of the device
        self.chunks, self.probes = devices.Chunks.from_buffer(self.arena.data, arena.CHUNKS_AT), devices.Chunks()
        self.problems: dict[int, Any] = {}
        self.timed: dict[int, Any] = {}
        self.oracles: dict[int, Any] = {}
        self.model_class: Any = None
        self.calls: list[Any] = []
        self.results: list[list[torch.Tensor]] = []
        self.previous: list[torch.Tensor] = []
        self.reuses_outputs = False

    @property
    def case(self) -> Any:
        return self.config["Cases"][self.words[arena.CASE]]

    def view(self, memory: torch.Tensor, offset: int, type_name: str, shape: list[int]) -> torch.Tensor:
        dtype = models.TYPES[type_name]
        return memory[offset : offset + math.prod(shape) * dtype.itemsize].view(dtype).view(shape)

    def slot(self, memory: torch.Tensor, k: int, call: int) -> torch.Tensor:
        offset, stride = self.arena.slot(k)
        return self.view(memory, offset + call * stride, self.args[k]["Type"], self.case["Shapes"][k])

    def construct(self) -> None:
        index, secret = self.words[arena.CASE], self.arena.seed()
        if index not in self.problems:
            self.problems[index] = problem.load_problem(f"problem_{index}", f"{problem.HERE}/problem_{index}.py")
        names = self.problems[index]
        if self.candidate and not self.model_class:
            self.model_class = self.import_candidate(self.candidate, names)
        model = models.construct(self.model_class or names.Model, names, secret).to(self.dtype)
        own = models.state(model)
        for weight in self.case["weights"]:
            theirs = self.view(self.shared, arena.HEADER_SIZE + weight["offset"], weight["type"], weight["shape"])
            mine = own.get(weight["name"])
            if mine is not None and not self.candidate:
                theirs.copy_(mine)
            elif mine is not None and mine.shape == theirs.shape:
                mine.copy_(theirs)
        self.timed[index] = self.oracles[index] = model.to(self.device.name)
        if not self.candidate and self.config["oracle"] != self.config["precision"]:
            self.oracles[index] = copy.deepcopy(model).to(models.TYPES[self.config["oracle"]])
        if not self.candidate and self.config["compile"]:
            self.timed[index] = torch.compile(model, dynamic=False)
        gc.freeze()  # so that no collection walks all of torch on the clock

    def import_candidate(self, name: str, names: Any) -> Any:
        source = pathlib.Path(self.artifact, "source")
        if any(b"cpp_extension" in file.read_bytes() for file in source.rglob("*.py")):
            import extensions

            extensions.keep_in(os.path.join(self.artifact, "extensions"), building=False)
        return problem.load_candidate(str(source / name), names)

    def prepare(self) -> None:
        models.seed(self.arena.seed())
        for call in range(self.words[arena.CALLS]):
            _, inputs = models.inputs_of(self.problems[self.case["Model"]], self.dtype)
            for k, value in zip(self.ins, inputs):
                tensor, slot = models.as_tensor(value), self.slot(self.shared, k, call)
                if tensor.shape != slot.shape or len(inputs) != len(self.ins):
                    raise problem.Complaint("get_inputs must give the same shapes every time")
                slot.copy_(tensor if self.args[k]["number"] else models.vary(tensor, self.case["Name"]))

    def copy_in(self) -> None:
        memory = self.memory = self.device.memory(self.words[arena.MIRROR])
        calls, self.results = self.words[arena.CALLS], []
        for offset, stride in map(self.arena.slot, self.ins) if self.words[arena.STAGED] else ():
            memory[offset : offset + calls * stride] = self.shared[offset : offset + calls * stride]
        self.calls = [[self.slot(memory, k, call) for k in self.ins] for call in range(calls)]
        self.device.get_ready()

    def call(self, model: Any, wide: torch.dtype | None = None) -> None:
        self.device.exchange(self.memory.data_ptr(), self.chunks, self.words[arena.CHUNK_COUNT], arena.PATCHES_AT, True)
        numbers, outline = self.numbers, self.case["outline"]
        plain = not wide and not any(numbers) and outline == {"list": [{"leaf": None}] * len(numbers)}
        several = self.words[arena.CALLS] > 1
        for inputs in self.calls[: self.words[arena.CALLS]]:
            if not plain:
                values = (x.item() if number else models.cast(x, wide or x.dtype) for x, number in zip(inputs, numbers))
                inputs = problem.rebuild(outline, values.__next__)
            self.keep(model(*inputs), several)
        self.device.finish()

    def keep(self, result: Any, several: bool) -> None:
        """Turn a result into real tensors now, while that is billed."""
        try:
            tensors = [result] if type(result) is torch.Tensor else [models.as_tensor(x) for x in problem.leaves(result)]
        except problem.Complaint as complaint:
            raise arena.Mismatch(f"it returned {complaint}") from None
        for i, tensor in enumerate(tensors):
            if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
                raise arena.Mismatch(f"it returned a {type(tensor).__name__} ({tensor.layout}), not a plain tensor")
            if tensor.is_neg():  # a view whose memory has the other sign
                tensors[i] = tensor.resolve_neg()
        if not several:
            # The last outputs are still alive, so the same address means the same buffer.
            inside = self.memory.untyped_storage().data_ptr()
            self.reuses_outputs |= any(
                a.data_ptr() == b.data_ptr() and a.numel() > 0 and a.untyped_storage().data_ptr() != inside
                for a, b in zip(tensors, self.previous)
            )
            self.previous = tensors
        self.results.append([t.clone() for t in tensors] if several and self.reuses_outputs else tensors)

    def output(self, call: int, k: int, exact: bool = True) -> torch.Tensor:
        # Both sides copy every slot, however many calls they made.
        tensors, arg = self.results[call % len(self.results)], self.args[k]
        if len(tensors) != len(self.outs):
            raise arena.Mismatch(f"it returned {len(tensors)} outputs, want {len(self.outs)}")
        tensor, shape = tensors[k - self.outs[0]], self.case["Shapes"][k]
        if list(tensor.shape) != shape:
            raise arena.Mismatch(f"{arg['Name']} has shape {list(tensor.shape)}, want {shape}")
        if exact and tensor.dtype != models.TYPES[arg["Type"]]:
            raise arena.Mismatch(f"{arg['Name']} has type {tensor.dtype}, want torch.{arg['Type']}")
        if exact and not (tensor.is_cuda if self.gpu else tensor.is_cpu) and (tensor.numel() > 1 or not tensor.is_cpu):
            raise arena.Mismatch(f"{arg['Name']} is on {tensor.device.type}, want {self.device.name}")
        return tensor

    def probe(self) -> None:
        """Each probe is one element. This time counts against speedup_low, so no operator is called."""
        count, probes = self.words[arena.CHUNK_COUNT], self.chunks[:]
        slots = [(k, *self.arena.slot(k)) for k in reversed(self.outs)]
        seen: dict[tuple[int, int], tuple[int, bool, list[tuple[int, int]]]] = {}
        for i in range(count):
            offset, size = probes[2 * i], probes[2 * i + 1]
            for k, first, stride in slots:  # noqa: B007
                if first <= offset:
                    break
            call, start = divmod(offset - first, stride)
            if (call, k) not in seen:
                t = self.output(call, k)
                seen[call, k] = t.data_ptr(), t.is_cuda, list(zip(self.case["Shapes"][k], t.stride()))[::-1]
            (address, on_gpu, dimensions), index = seen[call, k], start // size
            for extent, step in dimensions:
                address += index % extent * step * size
                index //= extent
            if not on_gpu:
                ctypes.memmove(self.device.host + arena.REPLY_AT + i * arena.CHUNK_SIZE, address, size)
            probes[2 * i], probes[2 * i + 1] = address, size if on_gpu else 0
        if self.gpu:
            self.probes[:] = [*probes]
            self.device.exchange(0, self.probes, count, arena.REPLY_AT, False)

    def copy_out(self, exact: bool = True) -> None:
        for call in range(self.words[arena.CALLS]):
            for k in self.outs:
                self.slot(self.shared, k, call).copy_(self.output(call, k, exact))

    def timed_call(self) -> None:
        staged = self.words[arena.STAGED]
        if not staged:
            self.copy_in()
        self.call(self.timed[self.case["Model"]])
        if not staged:
            self.copy_out()

    def compute_expected(self) -> None:
        self.copy_in()
        wide = models.TYPES[self.config["oracle"]]
        try:
            self.call(self.oracles[self.case["Model"]], wide if wide != self.dtype else None)
        except RuntimeError as error:
            if not self.case["Name"]:
                raise
            raise arena.Mismatch(str(error)) from None  # only this variant of the inputs is dropped
        self.copy_out(exact=False)

    def serve(self) -> None:
        self.arena.serve(
            {
                arena.LOAD: models.settle,
                arena.CONSTRUCT: self.construct,
                arena.PREPARE: self.prepare,
                arena.COPY_IN: self.copy_in,
                arena.CALL: self.timed_call,
                arena.PROBE: self.probe,
                arena.COPY_OUT: self.copy_out,
                arena.COMPUTE_EXPECTED: self.compute_expected,
            }
        )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    worker_arguments, sys.argv = sys.argv[1:], sys.argv[:1]
    try:
        gate.wait()
        Worker(*worker_arguments).serve()
    except BaseException as caught:
        problem.die(caught)
