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
          ref: ${{ github.event.pull_request.base.ref }}
          path: base
          fetch-depth: 0 # a merge needs the history
      - name: Merge the pull request as data, with no symbolic links
        id: fetch
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: |
          rm -rf pr
          git -C base worktree prune
          git -C base fetch origin "$HEAD_SHA"
          git -C base -c core.symlinks=false worktree add --detach ../pr HEAD
          git -C pr -c core.symlinks=false -c core.hooksPath=/dev/null -c user.name=gate -c user.email=gate@localhost \
            merge --no-commit --no-ff "$HEAD_SHA"
      # Without its main file, the folder would be read as a list of candidates.
      - name: Check that the kernel is still there
        id: present
        run: ls pr/kernels/softmax/kernel.cu
      - id: kbench
        uses: ./base/.github/actions/kbench
        with:
          spec: base/kernels/softmax/kbench.yaml
          candidates: pr/kernels/softmax # the whole folder, with its headers
          require: all
      - if: ${{ !cancelled() && steps.kbench.outputs.results }}
        uses: actions/upload-artifact@v6
        with:
          name: kbench-results
          path: ${{ steps.kbench.outputs.results }}
