name: Test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test-full, test-html, test-slurm, test-release]
    # Ubuntu's chromium is a snap, so the browser test uses the runner's Chrome.
    env:
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make ${{ matrix.target }}
  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - id: kbench
        uses: ./
        with:
          spec: examples/softmax/kbench.yaml
          candidates: examples/softmax/candidates/vectorised.c
      - run: test "$KEPT" = 1
        env:
          KEPT: ${{ steps.kbench.outputs.kept }}
