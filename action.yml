name: cuwhy
description: Check CUDA programs for memory faults, races and API errors on a runner with no GPU.
branding:
  icon: search
  color: green

inputs:
  build:
    description: Shell commands that build the project. `nvcc` is on the path.
    default: ""
  run:
    description: Shell commands to check, with every process that they start.
    required: true
  checks:
    description: A comma-separated list of checks. The default is all.
    default: ""

runs:
  using: composite
  steps:
    - id: version
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        sum=$(find Cargo.lock crates -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16)
        echo "sum=$sum-$(getconf GNU_LIBC_VERSION | tr ' ' -)" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        key: cuwhy-${{ runner.arch }}-${{ steps.version.outputs.sum }}
        path: |
          ~/.local/share/cuwhy
          ~/.cache/cuwhy/nvidia
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action.sh" install'
    # Saved before the check, since a finding fails the job and a failed job saves nothing.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.cache.outputs.cache-primary-key }}
        path: |
          ~/.local/share/cuwhy
          ~/.cache/cuwhy/nvidia
    - shell: bash
      env:
        CUWHY_BUILD: ${{ inputs.build }}
        CUWHY_RUN: ${{ inputs.run }}
        CUWHY_CHECKS: ${{ inputs.checks }}
      run: '"$GITHUB_ACTION_PATH/.github/action.sh"'
