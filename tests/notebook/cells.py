"""Runs `%%cuwhy` cells in a real Jupyter kernel, and leaves the notebook in `cells.ipynb` and a finding in `shown.html`."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
FAULTY = (ROOT / "examples/clamp.cu").read_text().replace("col];", "col]; // <img src=x> \"'></iframe> é $x$")
CORRECT = """#include <cstdio>
#include "local header.h"
__global__ void fill(int *out) { out[threadIdx.x] = FACTOR * OFFSET; }
int main(int argc, char **argv) {
    int *out;
    cudaMallocManaged(&out, 4 * sizeof(int));
    fill<<<1, 4>>>(out);
    cudaDeviceSynchronize();
    printf("%d %s\\n", out[3], argv[1]);
    cudaFree(out);
}"""
CELLS = {
    "load": "%load_ext cuwhy",
    "faulty": "%%cuwhy\n" + FAULTY,
    "status": "print(_exit_code)",
    "correct": "%%cuwhy -DFACTOR=6 --why out[3] -- 'two; words'\n" + CORRECT,
    "python": "%%cuwhy\nimport neighbour\n" + (ROOT / "tests/python/faulty/numba_overrun.py").read_text(),
    "typo": "%%cuwhy\n__global__ void broken() { missing = 1; }",
    "python typo": "%%cuwhy\nimport os\nprint(",
    "usage": "%%cuwhy --no-such-option\nint main() {}",
}

Path("local header.h").write_text("#define OFFSET 7\n")
Path("neighbour.py").write_text("print('imported')\n")
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
NotebookClient(notebook, kernel_name="python3").execute()
nbformat.write(notebook, "cells.ipynb")
outputs = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells)}


def expect(name, printed=(), shown=()):
    text = "".join(output.get("text", "") for output in outputs[name])
    pages = [output.data for output in outputs[name] if output.output_type == "display_data"]
    assert all(part in text for part in printed) and "error[" not in text and "cuwhy-cells" not in text, text
    assert len(pages) == bool(shown), pages
    for page in pages:
        assert all(part in page["text/plain"] for part in shown), page["text/plain"]
        assert "cuwhy-cells" not in page["text/html"]
    return pages


[page] = expect("faulty", ["1 error in 1 launch"], ["error[out-of-bounds]", "--> cell.cu:18:18"])
expect("status", ["66"])
expect("correct", ["42 two; words", "no findings in 1 launch"], ["answer", "cell.cu:4"])
expect("python", ["imported", "1 error"], ["error[out-of-bounds]", "cell.py:10"])
expect("typo", ['cell.cu(2): error: identifier "missing" is undefined'])
expect("python typo", ['File "cell.py", line 3', "SyntaxError"])
expect("usage", ["`--no-such-option` is no option"])
Path("shown.html").write_text('<!DOCTYPE html><meta charset="utf-8">' + page["text/html"], "utf-8")
print("ok")
