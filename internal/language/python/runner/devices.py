"""Where a worker's calls run: their memory at each timing level, and how a few bytes get in and out of it."""

from __future__ import annotations

import array
import contextlib
import ctypes
import sys

import arena
import driver
import graphs
import heaps
import torch
from memory import HOST, Layout, Memory

# It keeps the interpreter's lock, which takes longer to release than a few bytes take to move.
move = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(("memmove", ctypes.CDLL(None)))


class Cpu:
    def __init__(self, opened: arena.Arena, host: Memory) -> None:
        self.arena = opened
        self.host = host
        self.where = HOST

    def share(self) -> None:
        raise arena.Mismatch("this problem has no GPU")

    def load_sealed(self, heap_at: int, heap_size: int) -> tuple[Memory, heaps.Heap]:
        """The memory that this worker shares with the verifier, and the heap in it."""
        return self.host, heaps.on_cpu(self.host.base + heap_at, heap_size)

    def load_audited(self) -> None:
        """Get ready to stage windows."""

    def staging(self, layout: Layout, calls: int) -> Memory:
        """Memory for a copy of the inputs, at the same offsets as in the arena."""
        return Memory(self.host.base + self.arena.words[arena.MIRROR], HOST)

    def get_ready(self) -> None:
        """The last step before a window's clock starts."""

    def finish(self) -> None:
        """Wait for every stream."""

    def idle(self, nanoseconds: int) -> None:
        """Answer a sealed request for no calls."""

    def patch(self, memory: Memory) -> None:
        """Write the data of each of the request's chunks to its offset."""
        chunks, data = self.arena.chunks(), self.arena.bytes
        mirror = memory.base - self.host.base
        source = self.arena.words[arena.CHUNKS_AT] + arena.CHUNK_DATA_AT
        for offset, size in zip(chunks[:: arena.CHUNK_WORDS], chunks[1 :: arena.CHUNK_WORDS]):
            target = mirror + offset
            data[target : target + size] = data[source : source + size]
            source += arena.CHUNK_BYTES

    def probe(self, addresses: list[int]) -> None:
        """Fill each of the request's chunks from its address."""
        target = self.host.base + self.arena.words[arena.CHUNKS_AT] + arena.CHUNK_DATA_AT
        for address, size in zip(addresses, self.arena.chunks()[1 :: arena.CHUNK_WORDS]):
            move(target, address, size)
            target += arena.CHUNK_BYTES


class Gpu(Cpu):
    def __init__(self, opened: arena.Arena, host: Memory) -> None:
        super().__init__(opened, host)
        # The context is made before the runner announces itself, so that a failure is the host's.
        self.where = torch.empty(0, device="cuda").device
        self.driver = driver.Driver()
        self.synchronize = self.driver.function("cuCtxSynchronize")
        self.shared = driver.SharedMemory(self.driver)
        self.spin: driver.Kernel | None = None
        # Only the audited level has these.
        self.exchanger: driver.Kernel | None = None
        self.pinned = 0  # where kernels find the host's arena
        self.staged_inputs = torch.empty(0, dtype=torch.uint8, device=self.where)
        self.cache_filler: torch.Tensor | None = None
        graphs.watch()

    def share(self) -> None:
        try:
            self.shared.create(self.arena.words[arena.SIZE], self.arena.seed())
            self.spin = driver.Kernel(self.driver, "spin", parameters=1)
        except driver.DriverError as error:
            self.shared.release()
            raise arena.Mismatch(str(error)) from None
        assert self.shared.descriptor is not None
        self.arena.reply([self.shared.descriptor, self.shared.size])

    def load_sealed(self, heap_at: int, heap_size: int) -> tuple[Memory, heaps.Heap]:
        self.shared.close_descriptor()
        heap = heaps.on_gpu(self.shared.address + heap_at, heap_size, self.driver, self.where)
        return Memory(self.shared.address, self.where), heap

    def load_audited(self) -> None:
        self.shared.release()  # the verifier may have fallen back after this worker shared it
        self.cache_filler = torch.empty(2 * self.driver.cache_size(), dtype=torch.uint8, device=self.where)
        try:
            self.pinned = self.driver.pin(self.host.base, len(self.arena.bytes))
            self.exchanger = driver.Kernel(self.driver, "exchange", parameters=4)
        except driver.DriverError as error:  # not every sandbox allows pinned memory
            print(f"kbench: this worker moves its patches with slow copies, because of {error}", file=sys.stderr)

    def staging(self, layout: Layout, calls: int) -> Memory:
        """Outputs and weights are torch's own, so only the inputs get room."""
        start = min((slots.start for slots in layout.inputs), default=0)
        end = max((slots.offset(calls) for slots in layout.inputs), default=0)
        if len(self.staged_inputs) < end - start:
            self.staged_inputs = torch.empty(end - start, dtype=torch.uint8, device=self.where)
        return Memory(self.staged_inputs.data_ptr() - start, self.where)

    def get_ready(self) -> None:
        # An access policy window would keep data cached through the clearing. Older GPUs have none, and refuse.
        with contextlib.suppress(driver.DriverError):
            self.driver.call("cuCtxResetPersistingL2Cache")
        if self.cache_filler is not None:  # at the sealed level, the verifier clears the cache
            self.cache_filler.zero_()
            self.warm_up()
        self.finish()

    def warm_up(self) -> None:
        """Run the host's code for a module's call and for a launch, which the copies have pushed out of its caches."""
        sample, layer = torch.ones(64, device=self.where), torch.nn.ReLU()
        for _ in range(3):
            layer(torch.empty_like(sample).copy_(sample * sample + 1))
            self.exchange(0, 0, inward=True)

    def finish(self) -> None:
        status = self.synchronize()
        if status:
            torch.cuda.synchronize()  # which has a better message, if a kernel is at fault
            raise self.driver.error("cuCtxSynchronize", status)

    def idle(self, nanoseconds: int) -> None:
        assert self.spin
        self.spin.launch(1, 1, nanoseconds)
        self.finish()

    def patch(self, memory: Memory) -> None:
        self.exchange(memory.base, self.arena.words[arena.CHUNK_COUNT], inward=True)

    def probe(self, addresses: list[int]) -> None:
        # The kernel reads the table, so the addresses stand in for its offsets meanwhile.
        places = self.arena.chunks()[:: arena.CHUNK_WORDS]
        offsets = array.array("Q", places.tobytes())
        places[:] = array.array("Q", addresses)
        self.exchange(0, len(addresses), inward=False)
        places[:] = offsets

    def exchange(self, base: int, count: int, inward: bool) -> None:
        """Move the first chunks' data to or from their offsets, and wait, as calls may use other streams."""
        table = self.arena.words[arena.CHUNKS_AT]
        if self.exchanger:
            self.exchanger.launch(max(count, 1), arena.CHUNK_SIZE, base, self.pinned + table, count, inward)
        else:
            self.copy_chunks(base, table, count, inward)
        self.finish()

    def copy_chunks(self, base: int, table: int, count: int, inward: bool) -> None:
        for at in range(table, table + count * arena.CHUNK_BYTES, arena.CHUNK_BYTES):
            offset, size = self.arena.table(at, 2)
            data = self.host.base + at + arena.CHUNK_DATA_AT
            target, source = (base + offset, data) if inward else (data, base + offset)
            self.driver.call("cuMemcpy", target, source, size)
