"""Launches a graph again after a free. The argument says of what: nothing, unused, argument or loaded."""

import sys
from ctypes import byref, c_size_t, c_uint64

from bare_driver import HEADER, allocate, call, get, launch, read

PTX = """
.visible .entry add(.param .u64 data, .param .u64 unused, .param .u64 is_used) {
    .reg .b64 %d<3>; .reg .pred %p;
    ld.param.u64 %d0, [data]; ld.param.u64 %d1, [unused]; ld.param.u64 %d2, [is_used];
    red.global.add.u32 [%d0], 1;
    setp.ne.u64 %p, %d2, 0; @%p red.global.add.u32 [%d1], 1;
    ret;
}
.visible .entry follow(.param .u64 table) {
    .reg .b64 %d<2>;
    ld.param.u64 %d0, [table]; ld.global.u64 %d1, [%d0];
    red.global.add.u32 [%d1], 1;
    ret;
}"""

module, stream = get("cuModuleLoadData", (HEADER + PTX).encode()), get("cuStreamCreate", 0)
memory = {name: allocate(8) for name in ["nothing", "unused", "argument", "loaded", "table"]}
for address in memory.values():
    call("cuMemsetD8_v2", address, 0, c_size_t(8))
call("cuMemcpyHtoD_v2", memory["table"], byref(memory["loaded"]), c_size_t(8))

graph = c_uint64()
call("cuStreamBeginCapture_v2", stream, 2)
launch(get("cuModuleGetFunction", module, b"add"), 32, stream, memory["argument"], memory["unused"], c_uint64(0))
launch(get("cuModuleGetFunction", module, b"follow"), 3, stream, memory["table"])
call("cuStreamEndCapture", stream, byref(graph))
runnable = get("cuGraphInstantiateWithFlags", graph, c_uint64(0))
call("cuGraphDestroy", graph)

call("cuGraphLaunch", runnable, stream)
call("cuMemFree_v2", memory[sys.argv[1]])
call("cuGraphLaunch", runnable, stream)
call("cuStreamSynchronize", stream)
call("cuGraphExecDestroy", runnable)
assert read(memory["argument"], 1) + read(memory["loaded"], 1) == [64, 6]
print("ok")
