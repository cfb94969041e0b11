# For .github/workflows/ of a project that has an ONNX model. Set the three variables under `env`.
# The GPU's runner has the label `gpu`, or the one in the repository's variable GPU_RUNNER.
# One job saves what ONNX Runtime gives, and every runner of the matrix must then give the same with arrayort.
name: Providers agree

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  MODEL: model.onnx
  INPUTS: inputs.npz
  ARRAYORT_SOURCE: ./arrayort # A clone of arrayort, such as a submodule.

jobs:
  reference:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: { lfs: true, submodules: true }
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - run: python -m pip install "$ARRAYORT_SOURCE" onnxruntime
      - run: arrayort compare "$MODEL" --inputs "$INPUTS" --providers onnxruntime --save-reference reference.npz
      - uses: actions/upload-artifact@v4
        with: { name: reference, path: reference.npz }

  compare:
    needs: reference
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: cpu-x86, runner: ubuntu-latest, provider: cpu, extra: "" }
          - { name: cpu-arm, runner: ubuntu-24.04-arm, provider: cpu, extra: "" }
          - { name: gpu, runner: "${{ vars.GPU_RUNNER || 'gpu' }}", provider: cuda, extra: "[cuda]" }
    env:
      # The default of every command, of every session and of the arrayort_provider fixture.
      ARRAYORT_PROVIDERS: ${{ matrix.provider }}
      EXTRA: ${{ matrix.extra }}
    steps:
      - uses: actions/checkout@v5
        with: { lfs: true, submodules: true }
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/download-artifact@v5
        with: { name: reference }
      - run: python -m pip install "$ARRAYORT_SOURCE$EXTRA"
      - run: arrayort doctor
      # It fails, and does not use the CPU, if the GPU is missing or takes no node.
      - run: arrayort compare "$MODEL" --reference reference.npz --junit compare.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit-${{ matrix.name }}
          path: compare.xml
