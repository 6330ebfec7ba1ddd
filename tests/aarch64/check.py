"""Usage: check.py CUWHY NVCC RUNTIME [KIND]...

Runs CUWHY, a build for AArch64, under qemu on the manual's examples and on host.cu. NVCC is this machine's, which
cross-compiles them, and RUNTIME the directory of the CUDA runtime for AArch64.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
MANUAL = (HERE.parents[1] / "docs/findings.md").read_text()
# One of each check, and those that rest on signals.
KINDS = "out-of-bounds invalid-copy leak uninitialized data-race barrier-divergence division-by-zero"
KINDS += " device-pointer-on-host stream-race"
# It is static, so that the preloaded library reaches only the program that it runs.
QEMU = "qemu-aarch64-static"
cuwhy, nvcc, runtime, *chosen = sys.argv[1:]


def run(source, *flags):
    with tempfile.TemporaryDirectory() as place:
        Path(place, "main.cu").write_text(source)
        # With machine code there is no need for ptxas, which cuwhy could not start from inside qemu.
        build = [nvcc, "-ccbin", "aarch64-linux-gnu-g++", "-arch=sm_90", "-lineinfo", "-g", "-L", runtime, *flags]
        subprocess.run([*build, "main.cu", "-o", "main"], cwd=place, check=True)
        command = [QEMU, cuwhy, "run", "--timeout", "60", "--report", "report.json", QEMU, "./main"]
        environment = {**os.environ, "QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"}
        done = subprocess.run(command, cwd=place, env=environment, capture_output=True, text=True, check=False)
        return done, json.loads(Path(place, "report.json").read_text())


def check_clean(source, *flags):
    done, report = run(source, *flags)
    assert (done.returncode, report["findings"], report["complete"]) == (0, [], True), done.stderr
    return done


def check_kind(kind):
    faulty, mended = re.findall("```cuda\n(.*?)```", MANUAL.split(f"\n## {kind}\n")[1], re.DOTALL)[:2]
    done, report = run(faulty)
    found = [(finding["kind"], (finding["location"] or {}).get("file")) for finding in report["findings"]]
    assert found[:1] == [(kind, "main.cu")] and report["complete"], f"{kind}:\n{done.stderr}"
    assert done.returncode == (66 if report["findings"][0]["severity"] == "error" else 0), done.stderr
    check_clean(mended)


def check_host(*flags):
    done = check_clean((HERE / "host.cu").read_text(), *flags)
    assert done.stdout == "1122334455667788 7\n0x1.555556p-2 1\n1\n1 2 3 4 5 6 7 8 9\n", done.stdout
    assert "version information" not in done.stderr and "not checked" not in done.stderr, done.stderr


with ThreadPoolExecutor(os.cpu_count()) as pool:
    checks = [pool.submit(check_kind, kind) for kind in chosen or KINDS.split()]
    checks += [pool.submit(check_host), pool.submit(check_host, "-cudart=none", "-l:libcudart.so.13")]
failures = [check.exception() for check in checks if check.exception()]
sys.exit("\n\n".join(map(str, failures)) if failures else 0)
