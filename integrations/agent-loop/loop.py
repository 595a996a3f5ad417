#!/usr/bin/env python3
"""Asks an agent for one kernel after another, and shows it each verdict.

usage: loop.py SPEC TURNS AGENT [ARG...]

AGENT is any command. It reads the records so far, as JSON lines, and prints its
next source file. The path of the best keep is printed last.
"""
import json
import os
import subprocess
import sys
import tempfile

if len(sys.argv) < 4 or not sys.argv[2].isdigit():
    sys.exit(__doc__)
spec, turns, agent = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
folder = tempfile.mkdtemp(prefix="attempts-", dir=".")
command = ["kbench", "run", spec, "-", "--format", "jsonl", "--require", "nothing", "--quiet"]
has_server = os.environ.get("KBENCH_SERVER") or os.access("/run/kbench/serve.sock", os.W_OK)
if os.geteuid() != 0 and not has_server:
    command.insert(0, "sudo")  # kbench then needs root, and the agent does not

history, kept = b"", []
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as kbench:
    for turn in range(1, turns + 1):
        path = os.path.relpath(os.path.join(folder, f"turn-{turn}"))
        with open(path, "wb") as source:
            subprocess.run(agent, input=history, stdout=source, check=True)
        try:
            os.write(kbench.stdin.fileno(), os.fsencode(path) + b"\n")
        except BrokenPipeError:
            pass  # the read finds that out too
        line = kbench.stdout.readline()
        if not line:
            sys.exit(kbench.wait())  # it has said why
        history += line
        record = json.loads(line)
        print(f"turn {turn}: {record['verdict']} ({record['reason']})", flush=True)
        if record["verdict"] == "keep":
            kept.append(record)

if not kept:
    sys.exit("nothing was kept")
print(max(kept, key=lambda record: record["speedup_low"])["candidate"])
