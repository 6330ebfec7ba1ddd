name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Check that the tag names the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: pip install maturin==1.17.0 auditwheel==6.8.2 wheel==0.48.0
      - run: .ci/wheel ${{ matrix.machine }} dist
      - name: Find the example's fault on the oldest system that the wheel claims
        run: |
          docker run --rm -v "$PWD/dist:/dist:ro" -v "$PWD/examples:/examples:ro" \
            quay.io/pypa/manylinux_2_28_${{ matrix.machine }} bash -exc '
              export PATH=/opt/python/cp312-cp312/bin:$PATH
              pip install /dist/*.whl
              cuwhy run /examples/clamp.cu && exit 1
              test $? = 66'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.machine }}
          path: dist/*.whl

  publish:
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/*.whl --repo "$GITHUB_REPOSITORY" --verify-tag --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
