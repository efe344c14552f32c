name: Windows and macOS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
        python: ['3.10', '3.13']
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install . ipykernel numpy pandas pytest pytest-timeout requests websocket-client
      - if: runner.os == 'Windows'
        run: python -m pip install intel-openmp
      - run: jupyter kerneldoctor selftest
      - if: ${{ !cancelled() }}
        run: python -m pytest tests/portable
        env:
          KERNELDOCTOR_TEST_TIMES: 5
