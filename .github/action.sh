#!/bin/bash
# The work of action.yml: installs cuwhy, builds the project and checks it. Leaves cuwhy.sarif and cuwhy.html.
# With the argument `install`, it stops after the first step.
set -euo pipefail

root=${CUWHY_ROOT:-$HOME/.local/share/cuwhy}
[ -x "$root/bin/cuwhy" ] || cargo install --locked --root "$root" --path "$GITHUB_ACTION_PATH/crates/cuwhy"
nvcc=$("$root/bin/cuwhy" compiler)
[ "${1:-}" != install ] || exit 0
export PATH="$root/bin:${nvcc%/*}:$PATH" NVCC_APPEND_FLAGS="-lineinfo -g ${NVCC_APPEND_FLAGS:-}"

bash -eo pipefail -c "$CUWHY_BUILD"
exec cuwhy run ${CUWHY_CHECKS:+--checks "$CUWHY_CHECKS"} --report cuwhy.sarif --report cuwhy.html bash -eo pipefail -c "$CUWHY_RUN"
