"""What a `check` is given and may answer, and GPU MODE's seeds. It needs torch, and the runner on PYTHONPATH."""

import json
import pathlib
import random
import runpy
import sys
import tempfile
import types
import unittest
from unittest import mock

import arena
import checking
import devices
import inputs
import models
import problem
import signature
import torch
import tracing
from memory import HOST, Layout, Memory

models.settle()
SLOT = 4096


def described(source, cases=({},), **keys):
    config = {
        "precision": "as_given", "mode": "train", "source": "kernel.py", "backward": False, "declared": None, "timed": 1,
        "function": {"reference": "run", "candidate": "run", "inputs": "make", "destinations": ""}, "variables": cases,
        "allow_trivial": False, "side_effects": ["arguments"], "vary_inputs": False, "check": "check", **keys,
    }  # fmt: skip
    with tempfile.TemporaryDirectory() as problem.REFERENCE:
        folder = pathlib.Path(problem.REFERENCE)
        (folder / "kernel.py").write_text("import torch\ndef check(inputs, output): pass\n" + source)
        traces = [("", tracing.trace("", {**config, "index": index}, "cpu")) for index in range(len(cases))]
        signature.write(traces, config, folder)
        return json.loads((folder / "signature.json").read_text())


def rule(found, check, calls=1):
    """Run a check on slots that hold zeros, and return its complaint."""
    opened = types.SimpleNamespace(words=[0] * 32, slot=lambda index: (index * calls * SLOT, SLOT))
    data = torch.zeros(len(found["Args"]) * calls * SLOT, dtype=torch.uint8)
    memory = Memory(data.data_ptr(), HOST)
    layout = Layout(opened, found["Args"], found["Cases"][0])
    try:
        checking.rule(check, layout, calls, devices.Cpu(opened, memory), memory, memory)
    except arena.Mismatch as complaint:
        return str(complaint)
    return None


def shapes(value):
    if isinstance(value, dict):
        return {key: shapes(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [shapes(item) for item in value]
    return value.numel() if isinstance(value, torch.Tensor) else value


class Checks(unittest.TestCase):
    def test_it_gets_the_inputs_as_they_were_made_and_rules_on_the_result_alone(self):
        for run, made, given, output, checked in [
            ("run(x, k): return x[:k] + 1", "torch.rand(5), 2", [5, 2], 2, [True]),
            ("run(x, k): return {'y': x + k}", "{'k': 2, 'x': torch.rand(5)}", {"x": 5, "k": 2}, {"y": 5}, [True]),
            ("run(x): return x + 1, None", "torch.rand(5)", 5, [5, None], [True]),
            ("run(data): return data[0] + 1", "torch.rand(5), 'a'", [5, "a"], 5, [True]),
            ("run(x, y): y.neg_(); return x + 1", "torch.rand(5), torch.rand(3)", [5, 3], 5, [True, False]),
            ("run(x, y): y.neg_()", "torch.rand(5), torch.rand(3)", [5, 3], 3, [True]),
        ]:
            found, seen = described(f"def {run}\ndef make(): return {made}"), []
            self.assertIsNone(rule(found, lambda *both, seen=seen: not seen.append(shapes(both))))
            self.assertEqual(seen, [[given, output]], run)
            self.assertEqual([arg.get("Checked", False) for arg in found["Args"] if arg["Kind"] == "out"], checked, run)

    def test_the_fields_of_torchs_results_can_be_named(self):
        found = described("def run(x): return x.topk(2)\ndef make(): return torch.rand(5)")
        self.assertIsNone(rule(found, lambda _, output: output.indices.dtype == torch.int64))

    def test_only_a_plain_yes_passes(self):
        found = described("def run(x): return x + 1\ndef make(): return torch.rand(5)")
        answers = iter([True, (True, "fine"), torch.tensor(True), (False, "no \udc80")])
        self.assertEqual(rule(found, lambda *_: next(answers), calls=5), "3 no ?")
        for check, complaint in [
            (lambda *_: torch.tensor(False), "0 incorrect"),
            (lambda *_: None, "0 it returned None, and must"),
            (lambda *_: "wrong", "0 it returned 'wrong', and must"),
            (lambda x, y: x == y, "0 it returned tensor("),
            (lambda x, _: x[9], "0 it raised IndexError"),
            (lambda *_: sys.exit(0), "0 it raised SystemExit"),
        ]:
            self.assertIn(complaint, rule(found, check))

    def test_a_check_that_cannot_be_called_is_refused(self):
        source = "def run(x): return x + 1\ndef make(): return torch.rand(5)\n"
        self.assertRaisesRegex(problem.Complaint, "does not define absent", described, source, check="absent")
        self.assertRaisesRegex(problem.Complaint, r"must take \(inputs, output\)", described, source, check="run")

    def test_an_input_may_have_another_type_in_each_case(self):
        source = "def run(x, m): return x * m\ndef make(t): return torch.rand(4), torch.ones(4, dtype=getattr(torch, t))"
        found = described(source, [{"t": "float32"}, {"t": "int64"}])
        self.assertEqual([arg["Type"] for arg in found["Args"]], ["float32", "uint8", "float32"])
        self.assertEqual([case["Shapes"][1] for case in found["Cases"]], [[16], [32]])
        self.assertIsNone(rule(found, lambda given, _: given[1].dtype == torch.float32))


def adapter(generate_input, check_implementation=None):
    reference = types.SimpleNamespace(generate_input=generate_input, check_implementation=check_implementation)
    with mock.patch.dict(sys.modules, reference=reference):
        return types.SimpleNamespace(**runpy.run_path("../../../formats/gpumode/kbench_gpumode.py"))


class GpuMode(unittest.TestCase):
    def test_each_call_has_a_secret_seed_that_does_not_swamp_the_data(self):
        def generate_input(seed=7):
            random.seed(0)
            return torch.rand(64, generator=torch.Generator().manual_seed(seed + 1)) + (seed + 1)

        make = adapter(generate_input).make_inputs
        source, drawn = inputs.Source(None, None, mock.Mock(side_effect=lambda _: make(seed=100))), []
        for secret in (b"a", b"b", b"a"):
            models.seed(secret * 32)
            drawn.append([source.get()[0] for _ in range(3)])
        self.assertTrue(all(map(torch.equal, drawn[0], drawn[2])))
        rows = torch.stack([*drawn[0], *drawn[1], generate_input(100)])
        self.assertEqual(len(rows.unique(dim=0)), 7)
        self.assertTrue(((rows >= 101) & (rows <= 102)).all())
        self.assertFalse(make()[0].equal(make()[0]))

    def test_cases_and_answers_keep_their_meaning(self):
        made = adapter(lambda weight, sizes: (weight, sizes), lambda _, output: output)
        self.assertEqual(made.make_inputs(weight_=2, sizes=(1, 2)), ((2, [1, 2]),))
        for answer, objection in [("", None), ("off", "off"), ((True, "note"), None), ((False, "off"), "off")]:
            self.assertEqual(checking.objection(made.check_output([None], answer)), objection)
