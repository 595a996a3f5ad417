# Passes a pull request only if its kernel is correct, and no case is more than 3% slower.
# Copy this to .github/workflows/, and kbench's action.yml to .github/actions/kbench/.
name: Kernel gate
on:
  # Unlike pull_request, this runs the base branch's workflow, so the pull request
  # cannot edit the gate. Never add a step that runs or builds anything under pr/.
  pull_request_target:
    paths: [kernels/softmax/**]
permissions:
  contents: read
concurrency:
  group: kernel-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  gate:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30
    steps:
      - name: Check out the spec, the reference and the action
        uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - name: Fetch the pull request as data, with no symbolic links
        id: fetch
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: |
          rm -rf pr
          git -C base worktree prune
          git -C base fetch --depth 1 origin "$HEAD_SHA"
          git -C base -c core.symlinks=false worktree add --detach ../pr "$HEAD_SHA"
      - id: kbench
        uses: ./base/.github/actions/kbench
        with:
          spec: base/kernels/softmax/kbench.yaml
          candidates: pr/kernels/softmax/kernel.cu
          require: all
      - if: ${{ !cancelled() && steps.kbench.outputs.results }}
        uses: actions/upload-artifact@v4
        with:
          name: kbench-results
          path: ${{ steps.kbench.outputs.results }}
