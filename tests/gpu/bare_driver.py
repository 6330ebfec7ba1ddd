"""The driver API through ctypes, with a current context."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

DRIVER = ctypes.CDLL("libcuda.so.1")
HEADER = ".version 8.0\n.target sm_75\n.address_size 64\n"


def call(name, *arguments):
    status = getattr(DRIVER, name)(*arguments)
    assert status == 0, (name, status)


def get(name, *arguments):
    result = c_uint64()
    call(name, byref(result), *arguments)
    return result


def allocate(size):
    return get("cuMemAlloc_v2", c_size_t(size))


def read(address, count):
    words = (ctypes.c_uint32 * count)()
    call("cuMemcpyDtoH_v2", words, address, c_size_t(4 * count))
    return list(words)


def launch(function, threads, stream, *arguments):
    pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    call("cuLaunchKernel", function, 1, 1, 1, threads, 1, 1, 0, stream, pointers, None)


def kernel_node(function, threads, *arguments):
    """A `CUDA_KERNEL_NODE_PARAMS` for one block."""
    pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    fields = (c_uint64 * 9)(function.value, 1 | 1 << 32, 1 | threads << 32, 1 | 1 << 32, 0, ctypes.addressof(pointers))
    fields.keeps_alive = pointers
    return fields


call("cuInit", 0)
call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", 0))
