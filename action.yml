name: kbench
description: Judge untrusted kernels against a reference, with a summary and annotations
inputs:
  spec:
    description: The spec. Take it, and its reference, from a branch that you trust.
    required: true
  candidates:
    description: Paths, one on each line. By default, the spec's candidates folder.
    default: ""
  require:
    description: What must be kept for the step to pass; any, all or nothing.
    default: any
  shard:
    description: Take only part I/N of the candidates.
    default: ""
  flags:
    description: More arguments for kbench run, one on each line, such as --policy=strict.
    default: ""
outputs:
  kept:
    description: The number of candidates kept.
    value: ${{ steps.report.outputs.kept }}
  rejected:
    description: The number rejected.
    value: ${{ steps.report.outputs.rejected }}
  errors:
    description: The number that could not be evaluated.
    value: ${{ steps.report.outputs.errors }}
  best-speedup:
    description: The speedup of the best keep, or empty.
    value: ${{ steps.report.outputs.best-speedup }}
  results:
    description: A folder with results.jsonl, run.json, report.html and junit.xml.
    value: ${{ steps.prepare.outputs.results }}
runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      run: |
        command -v kbench >/dev/null || make -C "$GITHUB_ACTION_PATH" install
        echo "results=$(mktemp -d "$RUNNER_TEMP/kbench.XXXXXX")" >>"$GITHUB_OUTPUT"
    - id: run
      shell: bash
      env:
        SPEC: ${{ inputs.spec }}
        CANDIDATES: ${{ inputs.candidates }}
        REQUIRE: ${{ inputs.require }}
        SHARD: ${{ inputs.shard }}
        FLAGS: ${{ inputs.flags }}
        RESULTS: ${{ steps.prepare.outputs.results }}
      run: |
        mapfile -t paths < <(grep . <<<"$CANDIDATES")
        mapfile -t flags < <(grep . <<<"$FLAGS")
        command=("$(command -v kbench)" run --no-github --out "$RESULTS" --require "$REQUIRE" --shard "$SHARD")
        # If this fails, so will the run, unless this kbench is too old to know of servers.
        server=$("${command[@]}" --which-server "${flags[@]}" -- "$SPEC") || true
        if [[ $server != *:* ]]; then
          # sudo drops the environment, and with it this runner's choice of GPUs.
          [ -z "${CUDA_VISIBLE_DEVICES:-}" ] || command+=(--gpus "$CUDA_VISIBLE_DEVICES")
          [ "$(id -u)" = 0 ] || command=(sudo -n "${command[@]}")
        fi
        # With exec, the signal of a cancelled job reaches kbench.
        exec "${command[@]}" "${flags[@]}" -- "$SPEC" "${paths[@]}"
    - id: report
      if: ${{ !cancelled() }}
      shell: bash
      env:
        RESULTS: ${{ steps.prepare.outputs.results }}
      run: |
        [ -s "$RESULTS/results.jsonl" ] || exit 0
        kbench report "$RESULTS" --format html --quiet >"$RESULTS/report.html"
        kbench report "$RESULTS" --format junit --no-github --quiet >"$RESULTS/junit.xml"
