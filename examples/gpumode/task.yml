# A problem in GPU MODE's form. Try: sudo kbench run task.yml candidates --device cpu --toolchain /path/to/venv
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: Write the places of each row's k largest scores, in any order.
tests:
  - {rows: 1, columns: 5, k: 5, seed: 11}
benchmarks:
  - {rows: 8, columns: 1024, k: 4, seed: 12}
  - {rows: 16, columns: 2048, k: 8, seed: 13}
ranking_by: geom
