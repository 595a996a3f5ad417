"""Passes the CPU off as torch's GPU, in a task that has the stand-in driver's devices.

The stand-in's device memory can be used from the host, so a tensor of the CPU can lie in it.
Memory pools and graphs are imitated as far as the runner meets them.
"""

import contextlib
import ctypes
import functools
import math
import os
import weakref

MIB = 1 << 20
active_pools = []
pools = []


def on_cpu(function):
    def translate(value):
        is_gpu = isinstance(value, (str, torch.device)) and str(value).startswith("cuda")
        return torch.device("cpu") if is_gpu else value

    @functools.wraps(function)
    def translated(*args, **kwargs):
        return function(*map(translate, args), **{key: translate(value) for key, value in kwargs.items()})

    return translated


class MemPool:
    """Cuts blocks from segments as torch does, but reuses a block only for its own size."""

    def __init__(self, allocator):
        self.allocator = allocator
        self.segments, self.free = [], {}
        pools.append(self)

    def cut(self, size):
        for segment in self.segments:
            if segment["small"] == (size <= MIB) and segment["cut"] + size <= segment["total_size"]:
                break
        else:
            total = 2 * MIB if size <= MIB else 20 * MIB if size < 10 * MIB else -(-size // (2 * MIB)) * 2 * MIB
            address = self.allocator(total, 0, None)
            segment = {"address": address, "total_size": total, "small": size <= MIB, "cut": 0, "allocated_size": 0}
            self.segments.append(segment)
        segment["cut"] += size
        return segment["address"] + segment["cut"] - size, segment

    def allocate(self, shape, dtype):
        size = -(-math.prod(shape) * dtype.itemsize // 512) * 512
        free = self.free.setdefault(size, [])
        address, segment = free.pop() if free else self.cut(size)
        segment["allocated_size"] += size

        def release():
            segment["allocated_size"] -= size
            free.append((address, segment))

        block = (ctypes.c_char * size).from_address(address)
        weakref.finalize(block, release)
        return torch.frombuffer(block, dtype=dtype, count=math.prod(shape)).view(shape)


@contextlib.contextmanager
def use_mem_pool(pool):
    assert not active_pools, "beginAllocateToPool: already recording"
    active_pools.append(pool)
    try:
        yield
    finally:
        active_pools.pop()


def segments():
    return [segment for pool in pools for segment in pool.segments]


def pooled(function):
    """Only torch.empty and torch.empty_like allocate from a pool here."""

    @functools.wraps(function)
    def allocate(*args, **kwargs):
        tensor = function(*args, **kwargs)
        return active_pools[-1].allocate(tensor.shape, tensor.dtype) if active_pools and tensor.numel() else tensor

    return allocate


def custom_allocator(allocate, _free):
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)(allocate)


class CUDAGraph:
    def capture_begin(self):
        assert not active_pools, "the capture would allocate from another pool"


def install():
    for name in ("empty", "zeros", "ones", "rand", "randn"):
        setattr(torch, name, on_cpu(getattr(torch, name)))
    torch.Tensor.to = on_cpu(torch.Tensor.to)
    DeviceContext.__init__ = on_cpu(DeviceContext.__init__)
    torch.empty, torch.empty_like = pooled(torch.empty), pooled(torch.empty_like)

    resizable = torch.UntypedStorage.resizable
    torch.UntypedStorage.resizable = lambda storage: resizable(storage) or any(
        0 <= storage.data_ptr() - segment["address"] < segment["total_size"] for segment in segments()
    )
    torch._C._cuda_customAllocator = custom_allocator
    torch.cuda.MemPool, torch.cuda.use_mem_pool, torch.cuda.memory_snapshot = MemPool, use_mem_pool, segments
    torch.cuda.CUDAGraph = CUDAGraph
    torch.cuda.synchronize = lambda: None


if os.path.exists("/dev/nvidiactl"):
    import torch
    from torch.utils._device import DeviceContext

    install()
