import json
import random
import sys

request = json.load(sys.stdin)
draw, case = random.Random(request["seed"]), request["case"]
vocabulary = ["".join(draw.choices("abcdefghij", k=6)) for _ in range(case["vocabulary"])]
print(" ".join(draw.choices(vocabulary, k=case["words"])))
