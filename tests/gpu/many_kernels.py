"""A module so large that its kernels are compiled one by one. With more than 32 threads, one overflows its array."""

import sys
from ctypes import byref, c_uint64

from bare_driver import HEADER, allocate, call, get, launch, read

FILLS, STEPS = 10, 500
COUNT = ".visible .global .u32 counter; .visible .entry count() { red.global.add.u32 [counter], 1; ret; }"


def fill(number):
    return f""".visible .entry fill{number}(.param .u64 data) {{
        .reg .b32 %t, %v; .reg .b64 %d;
        ld.param.u64 %d, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %d, %t, 4, %d; mov.u32 %v, %t;
        {f"add.u32 %v, %v, {number};" * STEPS}
        st.global.u32 [%d], %v;
        ret;
    }}"""


def check(module):
    kernel = get("cuModuleGetFunction", module, b"fill7")
    assert get("cuFuncGetModule", kernel).value == module.value
    launch(kernel, int(sys.argv[1]), None, data)
    assert read(data, 32) == [thread + 7 * STEPS for thread in range(32)]

    launch(get("cuModuleGetFunction", module, b"count"), 5, None)
    counter = c_uint64()
    call("cuModuleGetGlobal_v2", byref(counter), None, module, b"counter")
    assert read(counter, 1) == [5]

    listed = (c_uint64 * (FILLS + 1))()
    assert get("cuModuleGetFunctionCount", module).value == len(listed)
    call("cuModuleEnumerateFunctions", listed, len(listed), module)
    assert kernel.value in listed and len(set(listed)) == len(listed)


text, data = (HEADER + COUNT + "".join(map(fill, range(FILLS)))).encode(), allocate(4 * 32)
module = get("cuModuleLoadData", text)
check(module)
call("cuModuleUnload", module)
library = get("cuLibraryLoadData", text, None, None, 0, None, None, 0)
check(get("cuLibraryGetModule", library))
assert get("cuKernelGetLibrary", get("cuLibraryGetKernel", library, b"fill2")).value == library.value
call("cuLibraryUnload", library)
print("ok")
