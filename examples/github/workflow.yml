# Copy to .github/workflows/, and replace OWNER with the account that hosts cuwhy.
name: cuwhy
on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/cuwhy@main
        with:
          build: cmake -B build && cmake --build build
          run: ctest --test-dir build
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('cuwhy.sarif') != '' }}
        with:
          sarif_file: cuwhy.sarif
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: cuwhy-report
          path: cuwhy.html
