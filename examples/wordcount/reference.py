import sys

words = sys.stdin.read().split()
for count, word in sorted((-words.count(word), word) for word in set(words)):
    print(word, -count)
