import sys

counts = {}
for word in sys.stdin.read().split():
    counts[word] = counts.get(word, 0) + 1
sys.stdout.write("".join(f"{word} {counts[word]}\n" for word in sorted(counts, key=lambda w: (-counts[w], w))))
