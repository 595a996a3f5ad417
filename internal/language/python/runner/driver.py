"""The CUDA driver's calls that a worker needs. A failure in the runtime would instead be reported by torch's next launch."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import problem

# From cuda.h.
ALLOCATION_TYPE_PINNED = 1
HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1
LOCATION_TYPE_DEVICE = 1
ACCESS_READ_WRITE = 3
GRANULARITY_MINIMUM = 0
HOST_REGISTER_DEVICE_MAP = 2
ATTRIBUTE_L2_CACHE_SIZE = 38


class Location(ctypes.Structure):
    _fields_ = [("type", c_int), ("id", c_int)]


class Properties(ctypes.Structure):
    _fields_ = [("type", c_int), ("handle_types", c_int), ("location", Location), ("win32", c_void_p), ("flags", c_uint64)]


class Access(ctypes.Structure):
    _fields_ = [("location", Location), ("flags", c_int)]


PARAMETERS: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuCtxResetPersistingL2Cache": [],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpy": [c_uint64, c_uint64, c_size_t],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemHostRegister_v2": [c_void_p, c_size_t, c_uint],
    "cuMemHostGetDevicePointer_v2": [POINTER(c_uint64), c_void_p, c_uint],
    "cuMemGetAllocationGranularity": [POINTER(c_size_t), POINTER(Properties), c_int],
    "cuMemCreate": [POINTER(c_uint64), c_size_t, POINTER(Properties), c_uint64],
    "cuMemRelease": [c_uint64],
    "cuMemAddressReserve": [POINTER(c_uint64), c_size_t, c_size_t, c_uint64, c_uint64],
    "cuMemAddressFree": [c_uint64, c_size_t],
    "cuMemMap": [c_uint64, c_size_t, c_size_t, c_uint64, c_uint64],
    "cuMemUnmap": [c_uint64, c_size_t],
    "cuMemSetAccess": [c_uint64, c_size_t, POINTER(Access), c_size_t],
    "cuMemExportToShareableHandle": [POINTER(c_int), c_uint64, c_int, c_uint64],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
}


class DriverError(RuntimeError):
    """A call that failed, with its name and the driver's name for the error."""


class Driver:
    """The driver, with the context that torch uses made current on this thread."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.functions: dict[str, Any] = {}
        self.call("cuInit", 0)
        self.device = self.get(c_int, "cuDeviceGet", 0)
        context = self.get(c_void_p, "cuDevicePrimaryCtxRetain", self.device)
        self.call("cuCtxSetCurrent", context)

    def function(self, name: str) -> Any:
        if name not in self.functions:
            if not hasattr(self.library, name):
                raise DriverError(f"{name}: this driver lacks it")
            self.functions[name] = getattr(self.library, name)
            self.functions[name].argtypes = PARAMETERS[name]
        return self.functions[name]

    def error(self, name: str, status: int) -> DriverError:
        text = c_char_p()
        self.function("cuGetErrorName")(status, byref(text))
        return DriverError(f"{name}: {text.value.decode() if text.value else status}")

    def call(self, name: str, *arguments: Any) -> None:
        status = self.function(name)(*arguments)
        if status:
            raise self.error(name, status)

    def get(self, kind: Any, name: str, *arguments: Any) -> int:
        """Make a call whose first parameter receives its result."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return int(result.value)

    def cache_size(self) -> int:
        return self.get(c_int, "cuDeviceGetAttribute", ATTRIBUTE_L2_CACHE_SIZE, self.device)

    def pin(self, address: int, size: int) -> int:
        """Return the address at which kernels find this memory of the host."""
        self.call("cuMemHostRegister_v2", address, size, HOST_REGISTER_DEVICE_MAP)
        return self.get(c_uint64, "cuMemHostGetDevicePointer_v2", address, 0)


class Kernel:
    """A kernel of runner.ptx. Each of its parameters is a uint64."""

    def __init__(self, driver: Driver, name: str, parameters: int) -> None:
        with open(os.path.join(problem.HERE, "runner.ptx"), "rb") as f:
            module = driver.get(c_void_p, "cuModuleLoadData", f.read())
        self.driver = driver
        self.function = driver.get(c_void_p, "cuModuleGetFunction", module, name.encode())
        self.values = (c_uint64 * parameters)()
        self.pointers = (c_void_p * parameters)(*(ctypes.addressof(self.values) + 8 * i for i in range(parameters)))

    def launch(self, blocks: int, threads: int, *values: int) -> None:
        self.values[:] = list(values)
        self.driver.call("cuLaunchKernel", self.function, blocks, 1, 1, threads, 1, 1, 0, None, self.pointers, None)


class SharedMemory:
    """Memory on the GPU that another process can map, once it has taken the descriptor."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.address = self.size = 0
        self.descriptor: int | None = None
        self.undo: list[tuple[Any, ...]] = []

    def create(self, size: int, first_bytes: bytes) -> None:
        """After a failure, the caller must release what there is."""
        driver = self.driver
        location = Location(LOCATION_TYPE_DEVICE, driver.device)
        properties = Properties(ALLOCATION_TYPE_PINNED, HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, location)
        granularity = driver.get(c_size_t, "cuMemGetAllocationGranularity", byref(properties), GRANULARITY_MINIMUM)
        self.size = (size + granularity - 1) // granularity * granularity

        handle = driver.get(c_uint64, "cuMemCreate", self.size, byref(properties), 0)
        self.undo.append(("cuMemRelease", handle))
        self.address = driver.get(c_uint64, "cuMemAddressReserve", self.size, 0, 0, 0)
        self.undo.append(("cuMemAddressFree", self.address, self.size))
        driver.call("cuMemMap", self.address, self.size, 0, handle, 0)
        self.undo.append(("cuMemUnmap", self.address, self.size))
        driver.call("cuMemSetAccess", self.address, self.size, byref(Access(location, ACCESS_READ_WRITE)), 1)

        driver.call("cuMemcpyHtoD_v2", self.address, first_bytes, len(first_bytes))
        driver.call("cuCtxSynchronize")
        self.descriptor = driver.get(c_int, "cuMemExportToShareableHandle", handle, HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)

    def close_descriptor(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def release(self) -> None:
        self.close_descriptor()
        while self.undo:
            name, *arguments = self.undo.pop()
            self.driver.function(name)(*arguments)  # a failure here only wastes memory
