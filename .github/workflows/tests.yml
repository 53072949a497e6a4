# This workflow has not run yet: nothing has been tested on Windows or macOS. On Linux, .ci/run covers it.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11" }
          - { os: windows-latest, python: "3.12" }
          - { os: macos-latest, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP for XGBoost
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install --no-cache-dir --editable ".[dev]"
      - run: imaging doctor
      - name: Lint and check types
        if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy && lint-imports
      - run: pytest
