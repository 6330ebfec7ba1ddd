"""Launches a graph of a memset and two kernels three times. The argument says what is wrong with it, or changes it first."""

import sys
from ctypes import Structure, byref, c_size_t, c_uint32, c_uint64

from bare_driver import HEADER, allocate, call, get, kernel_node, read

PTX = """
.visible .entry add(.param .u64 to, .param .u64 from) {
    .reg .b32 %r<3>; .reg .b64 %d<2>;
    ld.param.u64 %d0, [to]; ld.param.u64 %d1, [from];
    mov.u32 %r0, %tid.x; mad.wide.u32 %d0, %r0, 4, %d0; mad.wide.u32 %d1, %r0, 4, %d1;
    ld.global.u32 %r1, [%d1]; ld.global.u32 %r2, [%d0]; add.u32 %r1, %r1, %r2; st.global.u32 [%d0], %r1;
    ret;
}
.visible .entry collide(.param .u64 to, .param .u64 from) {
    .reg .b32 %r; .reg .b64 %d;
    ld.param.u64 %d, [to]; mov.u32 %r, %tid.x; st.global.u32 [%d], %r;
    ret;
}"""
THREADS = 64


class Fill(Structure):
    _fields_ = [("to", c_uint64), ("pitch", c_size_t), ("value", c_uint32), ("size", c_uint32), ("width", c_size_t), ("height", c_size_t)]


def node(kind, graph, after, *parameters):
    return get(f"cuGraphAdd{kind}", graph, (c_uint64 * len(after))(*after) if after else None, c_size_t(len(after)), *parameters)


form, module = sys.argv[1], get("cuModuleLoadData", (HEADER + PTX).encode())
add, collide = (get("cuModuleGetFunction", module, name) for name in (b"add", b"collide"))
ones, middle, total = (allocate(4 * THREADS) for _ in range(3))
call("cuMemsetD32_v2", ones, 1, c_size_t(THREADS))
call("cuMemsetD32_v2", total, 0, c_size_t(THREADS))

graph = get("cuGraphCreate", 0)
cleared = Fill(middle.value, 0, 0, 4, THREADS // 2 if form == "unwritten" else THREADS, 1)
fill = node("MemsetNode", graph, [], byref(cleared), get("cuCtxGetCurrent"))
first = node("KernelNode_v2", graph, [fill], kernel_node(collide if form == "collide" else add, THREADS, middle, ones))
second = node("KernelNode_v2", graph, [fill if form == "unordered" else first], kernel_node(add, THREADS, total, middle))
if form == "child":
    child, graph = graph, get("cuGraphCreate", 0)
    node("ChildGraphNode", graph, [], child)
runnable = get("cuGraphInstantiateWithFlags", graph, c_uint64(0))
if form == "changed":
    cleared.value = 10
    call("cuGraphExecMemsetNodeSetParams", runnable, fill, byref(cleared), get("cuCtxGetCurrent"))
    call("cuGraphExecKernelNodeSetParams_v2", runnable, second, kernel_node(add, THREADS // 2, total, middle))
if form == "disabled":
    call("cuGraphNodeSetEnabled", runnable, first, 0)

call("cuCtxSynchronize")
for _ in range(3):
    call("cuGraphLaunch", runnable, get("cuStreamCreate", 1))
call("cuCtxSynchronize")
sums = read(total, THREADS)
wanted = {"sound": (3, 3), "child": (3, 3), "changed": (33, 0), "disabled": (0, 0)}
assert form not in wanted or (sums[0], sums[-1]) == wanted[form], sums
print("ok")
