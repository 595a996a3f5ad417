# Whole programs, from standard input to standard output: count each word, most frequent first.
version: 1
language: program
reference: reference.py
source: main.py
run: [python3, -S, main.py]
generate: [python3, -S, gen.py]
cases:
  - {words: 20000, vocabulary: 500}
edge_cases:
  - {words: 0, vocabulary: 1}
  - {words: 40, vocabulary: 30}
