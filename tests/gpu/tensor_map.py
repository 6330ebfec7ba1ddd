"""Loads a row through a tensor map, after more launches than are replayed. The argument says what is wrong with the last map."""

import ctypes
import sys
from ctypes import c_size_t, c_uint32, c_uint64

from bare_driver import allocate, call, get, launch

PTX = """.version 8.0
.target sm_90
.address_size 64
.visible .entry load(.param .align 64 .b8 map[128], .param .u32 row) {
    .shared .align 128 .b8 tile[256]; .shared .align 8 .b64 done;
    .reg .b32 %row; .reg .b64 %map; .reg .pred %p;
    ld.param.u32 %row, [row]; mov.u64 %map, map; cvta.param.u64 %map, %map;
    mbarrier.init.shared.b64 [done], 1;
    fence.proxy.async;
    mbarrier.arrive.expect_tx.shared.b64 _, [done], 256;
    cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [tile], [%map, {0, %row}], [done];
WAIT:
    mbarrier.try_wait.parity.shared.b64 %p, [done], 0; @!%p bra WAIT;
    ret;
}"""
ROWS, UINT32 = 8, 2


def tensor_map(address, rows):
    room = ctypes.create_string_buffer(256)
    encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128)
    sizes, strides, box, steps = (c_uint64 * 2)(64, rows), (c_uint64 * 1)(256), (c_uint32 * 2)(64, 1), (c_uint32 * 2)(1, 1)
    call("cuTensorMapEncodeTiled", encoded, UINT32, 2, address, sizes, strides, box, steps, 0, 0, 0, 0)
    return encoded


form, load, tensor = sys.argv[1], get("cuModuleGetFunction", get("cuModuleLoadData", PTX.encode()), b"load"), allocate(256 * ROWS)
call("cuMemsetD8_v2", tensor, 0, c_size_t(256 * ROWS))
exact, taller = tensor_map(tensor, ROWS), tensor_map(tensor, ROWS + 1)
for _ in range(300):
    launch(load, 1, None, exact, c_uint32(ROWS))
if form == "freed":
    call("cuMemFree_v2", tensor)
launch(load, 1, None, exact if form == "freed" else taller, c_uint32(ROWS if form == "overrun" else 0))
call("cuCtxSynchronize")
print("ok")
