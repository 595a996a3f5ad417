"""Where a torch worker's calls run: its memory, and the quickest way to move a few bytes in and out."""

from __future__ import annotations

import ctypes
import os

import arena
import problem
import torch

ADDRESS = ctypes.c_uint64
Chunks = ADDRESS * (2 * arena.MAX_CHUNKS)  # the offset and the size of each


class Cpu:
    name = "cpu"

    def __init__(self, shared: torch.Tensor) -> None:
        self.shared, self.host = shared, shared.data_ptr()

    def memory(self, mirror: int) -> torch.Tensor:
        """Where calls find their inputs, at the same offsets as in the arena."""
        return self.shared[mirror:]

    def move(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(to, source, size)

    def exchange(self, memory: int, chunks: ctypes.Array[ADDRESS], count: int, packed_at: int, inward: bool) -> None:
        """Move chunks between the device's memory and the header, and wait for that."""
        for i in range(count):
            here, there = self.host + packed_at + i * arena.CHUNK_SIZE, memory + chunks[2 * i]
            to, source = (there, here) if inward else (here, there)
            self.move(to, source, chunks[2 * i + 1])
        self.finish()

    def get_ready(self) -> None:
        """The last step before the clock starts."""

    def finish(self) -> None:
        """Wait for every stream."""


class Gpu(Cpu):
    name = "cuda"

    def __init__(self, shared: torch.Tensor) -> None:
        super().__init__(shared)
        self.own = torch.empty_like(shared, device="cuda")
        self.cache_filler = self.own.new_zeros(2 * torch.cuda.get_device_properties(0).L2_cache_size)
        self.sample, self.layer = torch.ones(64, device="cuda"), torch.nn.ReLU()
        # Through the driver, as a failure in the runtime would be reported by the next launch.
        self.driver = driver = ctypes.CDLL("libcuda.so.1")
        self.kernel, module, mapped = ctypes.c_void_p(), ctypes.c_void_p(), ADDRESS()
        _ = (
            driver.cuMemHostRegister_v2(ADDRESS(self.host), ctypes.c_size_t(len(shared)), 0)
            or driver.cuMemHostGetDevicePointer_v2(ctypes.byref(mapped), ADDRESS(self.host), 0)
            or driver.cuModuleLoad(ctypes.byref(module), os.path.join(problem.HERE, "exchange.ptx").encode())
            or driver.cuModuleGetFunction(ctypes.byref(self.kernel), module, b"exchange")
        )
        self.mapped, self.numbers = mapped.value, (ADDRESS * 4)()
        self.parameters = (ADDRESS * 5)(*(ctypes.addressof(self.numbers) + 8 * i for i in range(4)))

    def memory(self, mirror: int) -> torch.Tensor:
        return self.own

    def check(self, status: int) -> None:
        if status:
            torch.cuda.synchronize()  # which has a better message, if a kernel is at fault
            raise RuntimeError(f"CUDA error {status}")

    def move(self, to: int, source: int, size: int) -> None:
        self.check(self.driver.cuMemcpy(ADDRESS(to), ADDRESS(source), ctypes.c_size_t(size)))

    def exchange(self, memory: int, chunks: ctypes.Array[ADDRESS], count: int, packed_at: int, inward: bool) -> None:
        if not self.kernel:  # not every sandbox allows pinned memory
            return super().exchange(memory, chunks, count, packed_at, inward)
        self.numbers[:] = [memory, self.mapped + packed_at, count, inward]
        self.parameters[4] = ctypes.addressof(chunks)
        grid, block = arena.MAX_CHUNKS, arena.CHUNK_SIZE
        self.check(self.driver.cuLaunchKernel(self.kernel, grid, 1, 1, block, 1, 1, 0, None, self.parameters, None))
        self.finish()

    def get_ready(self) -> None:
        self.cache_filler.zero_()
        # Warms the paths of a module's call and of a launch, off the clock.
        for _ in range(3):
            self.layer(torch.empty_like(self.sample).copy_(self.sample * self.sample + 1))
            self.exchange(0, Chunks(), 0, 0, True)
        self.finish()

    def finish(self) -> None:
        torch.cuda.synchronize()
