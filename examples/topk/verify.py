import array
import json
import sys


def read(name):
    with open(f"{sys.argv[-1]}/{name}", "rb") as f:
        return array.array("i", f.read())


scores, want, got = read("in/scores"), read("want/best"), read("got/best")
problem = ""
if len(set(got)) < len(got) or not all(0 <= i < len(scores) for i in got):
    problem = "a position is repeated or out of range"
elif sorted(scores[i] for i in got) != sorted(scores[i] for i in want):
    problem = "these are not the greatest scores"
print(json.dumps({"correct": not problem, "message": problem}))
