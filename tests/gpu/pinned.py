"""Copies to and from pinned memory in a stream. The argument says what the host does before it has waited."""

import ctypes
import os
import sys
import tempfile
from ctypes import c_size_t, c_uint32

from bare_driver import HEADER, allocate, call, get, launch

COUNT, PTX = 100, HEADER + ".visible .entry idle(.param .u64 values) { ret; }"
form, size = sys.argv[1], c_size_t(4 * COUNT)
on_device, stream, other = allocate(4 * COUNT), get("cuStreamCreate", 1), get("cuStreamCreate", 1)
source, result = ((c_uint32 * (COUNT + 1)).from_address(get("cuMemHostAlloc", c_size_t(4 * COUNT + 4), 0).value) for _ in range(2))
source[:COUNT] = range(COUNT)
call("cuMemcpyHtoDAsync_v2", on_device, source, size, stream)
launch(get("cuModuleGetFunction", get("cuModuleLoadData", PTX.encode()), b"idle"), 1, stream, on_device)
call("cuMemcpyDtoHAsync_v2", result, on_device, size, stream)

if form == "overwrite":
    source[7] = 0
elif form == "save":
    with tempfile.TemporaryFile() as file:
        assert os.write(file.fileno(), result) == ctypes.sizeof(result)
elif form == "wait-for-other":
    call("cuStreamSynchronize", other)
elif form == "wait-by-event":
    event = get("cuEventCreate", 0)
    call("cuEventRecord", event, stream)
    call("cuStreamWaitEvent", other, event, 0)
    call("cuStreamSynchronize", other)
elif form == "touch-the-rest":
    result[COUNT] = source[7]
if form in ("read", "wait-for-other", "wait-by-event"):
    early = result[7]
call("cuStreamSynchronize", stream)
assert form == "overwrite" or result[:COUNT] == list(range(COUNT))
print("ok")
