"""A window's calls. Whatever can be done before its clock starts is done when the window is made."""

from __future__ import annotations

import array
import itertools
from collections.abc import Callable
from sys import getrefcount
from typing import Any

import arena
import calling
import gradients
import inputs
import structure
import torch
from buffers import Buffers
from devices import Cpu
from heaps import Heap
from memory import Layout, Memory, tensor_at
from outputs import CONTIGUOUS, STRIDED, Output, tensors_of
from ownership import PLAINLY_ALONE, holders, storage_of, storage_users


class Window:
    """Makes calls, and lists where each output lies. A level's subclass says where the list and any copies go."""

    # An entry, at call * outputs + output, is twice the output's distance from origin, plus its layout.
    listing: memoryview
    origin: int

    def __init__(self, opened: arena.Arena, layout: Layout, device: Cpu, memory: Memory, heap: Heap) -> None:
        self.words, self.layout, self.device, self.memory, self.heap = opened.words, layout, device, memory, heap
        self.size = self.words[arena.CALLS]
        strides = opened.strides([slots.shape for slots in layout.outputs])
        self.outputs = [Output(j, slots, strides[j], memory) for j, slots in enumerate(layout.outputs)]
        self.calls = inputs.arguments(layout, memory, range(self.size))
        # The outputs that stay where they are, which must be kept alive. They are indexed as the list is.
        self.results: list[torch.Tensor | None] = [None] * (self.size * len(self.outputs))
        # Of those that were copied, only a rehearsal needs one. CUDA graphs would have taken the earlier ones away.
        self.last_copied: list[torch.Tensor | None] = [None] * len(self.outputs)

    def copy(self, index: int, output: Output, tensor: torch.Tensor) -> None:
        """Copy an output that cannot stay, and list the copy."""
        raise NotImplementedError

    def make_calls(self, model: Callable[..., Any], first: int, end: int) -> None:
        """Every step here is on the clock, so a lone output of the usual kind has a short cut."""
        if len(self.outputs) > 1:
            self.make_calls_with_several_outputs(model, first, end)
            return
        heap, counter, calls, listing, results = self.heap, self.heap.counter, self.calls, self.listing, self.results
        output = self.outputs[0]
        is_usual, span = output.is_usual, output.spans[output.usual_layout]
        bias = output.usual_layout - 2 * self.origin
        for call in range(first, end):
            counter[0] = 0
            result = model(*calls[call])
            if is_usual(result):
                address = result.data_ptr()
                is_alone = getrefcount(result) + storage_users(storage_of(result)) == PLAINLY_ALONE or not holders(result)
                if is_alone and heap.start <= address <= heap.end - span:
                    listing[call] = address + address + bias
                    results[call] = result
                    continue
            tensors = tensors_of(result, 1)
            del result  # it would count as a holder
            self.take(call, tensors)

    def make_calls_with_several_outputs(self, model: Callable[..., Any], first: int, end: int) -> None:
        for call in range(first, end):
            self.heap.counter[0] = 0
            tensors = tensors_of(model(*self.calls[call]), len(self.outputs))
            self.take(call, tensors)

    def take(self, call: int, tensors: list[torch.Tensor]) -> None:
        """List or copy a call's outputs. It empties tensors, which would count as a holder."""
        heap = self.heap
        for index, output in enumerate(self.outputs, call * len(self.outputs)):
            tensor = tensors.pop(0)
            layout = output.layout_of(tensor)
            if layout is not None and output.slots.size > 0:
                address, span = tensor.data_ptr(), output.spans[layout]
                stays = self.is_input(call, output, address, span)
                if not stays and not holders(tensor) and output.is_torchs_own(tensor):
                    stays = heap.start <= address and address + span <= heap.end
                    if not stays:
                        heap.learn(output.number, tensor.untyped_storage())
                if stays:
                    self.listing[index] = 2 * (address - self.origin) + layout
                    self.results[index] = tensor
                    continue
            # Another stream may still be writing the tensor, or may overwrite it in the next call.
            self.device.finish()
            self.copy(index, output, tensor)
            self.device.finish()
            self.last_copied[output.number] = tensor

    def is_input(self, call: int, output: Output, address: int, span: int) -> bool:
        """Whether an output is the whole of one of its call's inputs."""
        for slots in self.layout.inputs:
            if slots.size == span == output.slots.size and self.memory.base + slots.offset(call) == address:
                return True
        return False

    def rehearse(self, calls: int, buffers: Buffers | None) -> None:
        """Do the runner's part of the first calls again. Each result is handed over, as a model would, to have no holder."""
        width = len(self.outputs)
        made = enumerate(self.results[: calls * width])
        tensors = [self.last_copied[index % width] if tensor is None else tensor for index, tensor in made]
        del made
        self.results[: calls * width] = [None] * len(tensors)
        case, rows = self.layout.case, [tensors[i : i + width] for i in range(0, len(tensors), width)]
        pending = [structure.rebuild(case["result"], iter(row).__next__) for row in reversed(rows)]
        model: Any = lambda *_, **__: pending.pop()  # noqa: E731
        if "gradients" in case:
            model = gradients.Rehearsal(model, [row[width - len(case["gradients"]) :] for row in rows], self.memory.device)
        del tensors, rows
        self.make_calls(calling.adapt(model, self.layout, buffers), 0, calls)


class Sealed(Window):
    """The verifier reads the list, and the outputs where they lie."""

    def __init__(self, opened: arena.Arena, layout: Layout, device: Cpu, memory: Memory, heap: Heap) -> None:
        super().__init__(opened, layout, device, memory, heap)
        self.listing = opened.table(self.words[arena.LIST_AT], len(self.results))
        self.origin = memory.base
        self.slots = [slots.run(memory, self.size) for slots in layout.outputs]

    def copy(self, index: int, output: Output, tensor: torch.Tensor) -> None:
        self.slots[output.number][index // len(self.outputs)].copy_(tensor)  # the list already names the slot


class Audited(Window):
    """The outputs stay in this worker's own memory, until the verifier probes them and has them copied out."""

    def __init__(self, opened: arena.Arena, layout: Layout, device: Cpu, memory: Memory, heap: Heap) -> None:
        super().__init__(opened, layout, device, memory, heap)
        self.arena = opened
        self.listing = memoryview(array.array("Q", [0] * len(self.results)))
        self.origin = 0
        self.copies: dict[int, torch.Tensor] = {}

    def copy(self, index: int, output: Output, tensor: torch.Tensor) -> None:
        copy = torch.empty(output.slots.shape, dtype=output.slots.dtype, device=output.device)
        self.copies[index] = copy.copy_(tensor)
        self.listing[index] = 2 * copy.data_ptr() + CONTIGUOUS

    def probe(self) -> None:
        """Each chunk is one element. This time counts against speedup_low, so no operator is called."""
        width = len(self.outputs)
        last_first = [(output.slots.start, output.slots.stride, output) for output in reversed(self.outputs)]
        addresses = []
        for offset in self.arena.chunks()[:: arena.CHUNK_WORDS]:
            for start, stride, output in last_first:  # noqa: B007
                if start <= offset:
                    break
            call, distance = divmod(offset - start, stride)
            entry = self.listing[call * width + output.number]
            if entry & STRIDED:
                distance = output.position(distance // output.itemsize) * output.itemsize
            addresses.append((entry >> 1) + distance)
        self.device.probe(addresses)

    def copy_out(self, host: Memory) -> None:
        """Both sides copy every slot, so the calls that were made stand in for any that were not."""
        for output in self.outputs:
            made = [entry for entry in self.listing[output.number :: len(self.outputs)] if entry]
            for slot, entry in zip(output.slots.run(host, self.size), itertools.cycle(made)):
                strides = output.strides if entry & STRIDED else None
                tensor = tensor_at(entry >> 1, output.device, output.slots.dtype, output.slots.shape, strides)
                slot.copy_(tensor)
