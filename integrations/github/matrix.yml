# Spreads a folder of candidates over four runners, then merges their results.
# Copy this to .github/workflows/, and kbench's action.yml to .github/actions/kbench/.
name: Kernel sweep
on: workflow_dispatch
permissions:
  contents: read
jobs:
  shard:
    runs-on: [self-hosted, linux, gpu]
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: kbench
        uses: ./.github/actions/kbench
        with:
          spec: kernels/softmax/kbench.yaml
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          require: nothing # only the merged results can decide
      - if: ${{ !cancelled() && steps.kbench.outputs.results }}
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ steps.kbench.outputs.results }}
  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: [self-hosted, linux] # any with kbench; it needs no root and no GPU
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - working-directory: ${{ runner.temp }}
        run: |
          mapfile -t shards < <(find shards -name shard.json -printf '%h\n' | sort -V)
          kbench report "${shards[@]}" --require any --format html >report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: kbench-report
          path: ${{ runner.temp }}/report.html
