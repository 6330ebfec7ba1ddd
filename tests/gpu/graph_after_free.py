"""Launches a graph after freeing its kernel's array, if it is given an argument."""

import ctypes
import sys

from numba import cuda


@cuda.jit
def fill(data):
    data[cuda.threadIdx.x] = 1


def call(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0


stream, address = cuda.stream(), ctypes.c_uint64()
call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(128))
data = cuda.from_cuda_array_interface({"shape": (32,), "typestr": "<f4", "data": (address.value, False), "version": 2})
handle, graph, runnable = ctypes.c_void_p(int(stream.handle)), ctypes.c_void_p(), ctypes.c_void_p()
fill[1, 32, stream](data)
call("cuStreamBeginCapture_v2", handle, 2)
fill[1, 32, stream](data)
call("cuStreamEndCapture", handle, ctypes.byref(graph))
call("cuGraphInstantiateWithFlags", ctypes.byref(runnable), graph, ctypes.c_uint64(0))
if sys.argv[1:]:
    call("cuMemFree_v2", address)
call("cuGraphLaunch", runnable, handle)
stream.synchronize()
