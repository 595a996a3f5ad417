"""Where a model's outputs may stay, and how they come to be allocated there.

Every model starts with no heap, so the buffers and workspaces that its first call makes lie
elsewhere. A heap then learns from each output that had to be copied only for where it lay.
"""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
from typing import Any

import driver
import graphs
import torch

MIB = 1 << 20


class Heap:
    """A heap that gets no outputs, so they are all copied."""

    def __init__(self, start: int = 0, size: int = 0) -> None:
        self.start, self.end = start, start + size
        # The runner zeroes the first word before each call.
        self.counter = memoryview(bytearray(8)).cast("Q")

    def open(self, model: int) -> None:
        """Serve a model's calls from now on. No output of an earlier window may be alive."""

    def close(self) -> None:
        """Serve nothing. This may be repeated."""

    def learn(self, output: int, storage: torch.UntypedStorage) -> None:
        """The call that just ended allocated an output outside the heap."""


class Anywhere(Heap):
    """At the audited level, outputs are read wherever torch put them."""

    def __init__(self) -> None:
        super().__init__(start=1)
        self.model = 0
        self.known: set[int] = set()  # the models that allocate their outputs
        self.has_graphs = False
        graphs.listeners.append(self.give_up)

    def open(self, model: int) -> None:
        self.model = model
        self.end = 1 << 63 if model in self.known and not self.has_graphs else 0

    def learn(self, output: int, storage: torch.UntypedStorage) -> None:
        self.known.add(self.model)
        self.open(self.model)

    def give_up(self) -> None:
        self.has_graphs = True
        self.end = 0


@dataclasses.dataclass
class Rule:
    """Which of a call's allocations may be outputs. Temporaries stay out, where they are reused while still cached."""

    earliest: int = 1 << 63
    smallest: int = 1 << 63
    largest: int = 0


class PreloadedHeap(Heap):
    """The heap that allocator.c hands out."""

    def __init__(self, start: int, size: int, library: ctypes.CDLL) -> None:
        super().__init__(start, size)
        self.counter = memoryview((ctypes.c_char * 32).in_dll(library, "kbench_rule")).cast("B").cast("Q")
        self.number_of = library.kbench_number_of
        self.number_of.argtypes, self.number_of.restype = [ctypes.c_void_p], ctypes.c_int64
        self.rules: dict[int, Rule] = {}
        self.rule = Rule()
        library.kbench_use_heap(ctypes.c_void_p(start), ctypes.c_size_t(size))

    def follow(self, rule: Rule) -> None:
        self.rule = rule
        self.counter[1] = rule.earliest
        self.counter[2] = rule.smallest
        self.counter[3] = rule.largest

    def open(self, model: int) -> None:
        self.follow(self.rules.setdefault(model, Rule()))

    def close(self) -> None:
        self.follow(Rule())

    def learn(self, output: int, storage: torch.UntypedStorage) -> None:
        number, size = self.number_of(storage.data_ptr()), storage.nbytes()
        if number < 0:  # another thread allocated it
            return
        # The rule only widens, so it settles even if the number of allocations depends on the data.
        rule = self.rule
        rule.earliest = min(rule.earliest, number)
        rule.smallest = min(rule.smallest, size)
        rule.largest = max(rule.largest, size)
        self.follow(rule)


def on_cpu(start: int, size: int) -> Heap:
    library = ctypes.CDLL(None)
    if not hasattr(library, "kbench_use_heap"):
        return Heap()
    return PreloadedHeap(start, size, library)


def segment_size(size: int) -> int:
    """What torch's caching allocator asks for when it has no free block of a size."""
    if size <= MIB:
        return 2 * MIB
    if size < 10 * MIB:
        return 20 * MIB
    return (size + 2 * MIB - 1) // (2 * MIB) * (2 * MIB)


Allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
Free = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)


class PooledHeap(Heap):
    """The heap on a GPU, which each model gets through a torch.cuda.MemPool of its own.

    A pool takes all of a call's allocations, and gives each the smallest free block that fits. So a
    new pool is stocked with the heap, cut to the sizes of the outputs. What else it needs comes from
    the driver. The pools overlap, since only one model's outputs are alive at a time.
    """

    MAX_STOCKED_CALLS = 1024

    def __init__(self, start: int, size: int, cuda: driver.Driver, where: torch.device) -> None:
        super().__init__(start, size)
        self.driver, self.where = cuda, where
        self.model = 0
        self.sizes: dict[int, dict[int, int]] = {}  # of the storages, by model and output
        self.pools: dict[int, Any] = {}  # never destroyed, as that aborts the process while any pool is active
        self.occupant: int | None = None  # the model whose pool was used last
        self.active = contextlib.ExitStack()
        self.usable = True
        self.unstocked = self.end  # where the part of the heap starts that the newest pool has yet to get
        self.callbacks = Allocate(self.allocate), Free(self.free)
        addresses = [ctypes.cast(callback, ctypes.c_void_p).value for callback in self.callbacks]
        self.allocator = torch._C._cuda_customAllocator(*addresses)
        graphs.listeners.append(self.give_up)

    def allocate(self, size: int, _device: int, _stream: int | None) -> int | None:
        if size <= self.end - self.unstocked:
            self.unstocked += size
            return self.unstocked - size
        try:
            return self.driver.get(ctypes.c_uint64, "cuMemAlloc_v2", size)
        except driver.DriverError:
            return None  # torch raises its own error

    def free(self, address: int, _size: int, _device: int, _stream: int | None) -> None:
        if not self.start <= address < self.end:
            self.driver.function("cuMemFree_v2")(address)

    def learn(self, output: int, storage: torch.UntypedStorage) -> None:
        self.sizes.setdefault(self.model, {})[output] = storage.nbytes()

    def open(self, model: int) -> None:
        self.model = model
        if not self.usable or model not in self.sizes:
            return
        if self.occupant not in (None, model) and self.is_occupied():
            return
        self.occupant = model
        try:
            if model not in self.pools:
                self.add_pool(model)
            self.active.enter_context(torch.cuda.use_mem_pool(self.pools[model]))
        except RuntimeError:  # some settings of torch's allocator rule pools out
            self.give_up()

    def is_occupied(self) -> bool:
        """Whether a model has kept a tensor in the heap, which another's pool would hand out again."""
        segments = torch.cuda.memory_snapshot()
        return any(self.start <= segment["address"] < self.end and segment["allocated_size"] for segment in segments)

    def add_pool(self, model: int) -> None:
        # The pool cannot use what the first calls left cached, and torch frees no cache while a pool is active.
        torch.cuda.empty_cache()
        self.pools[model] = torch.cuda.MemPool(self.allocator)
        self.unstocked = self.start
        try:
            with torch.cuda.use_mem_pool(self.pools[model]):
                self.stock(list(self.sizes[model].values()))
        finally:
            self.unstocked = self.end

    def stock(self, sizes: list[int]) -> None:
        blocks = []  # held until the end, so that each is a new one
        for size in sizes * self.MAX_STOCKED_CALLS:
            if segment_size(size) <= self.end - self.unstocked:
                blocks.append(torch.empty(size, dtype=torch.uint8, device=self.where))

    def close(self) -> None:
        self.active.close()

    def give_up(self) -> None:
        self.usable = False
        self.close()


def on_gpu(start: int, size: int, cuda: driver.Driver, where: torch.device) -> Heap:
    # Before 2.8, a pool's allocator is found through a context of the thread, and not through the pool.
    if torch.__version__ < (2, 8) or not hasattr(torch._C, "_cuda_customAllocator"):
        return Heap()
    return PooledHeap(start, size, cuda, where)
