"""What the runner learns of a call, and makes of inputs and results. It needs torch, and the runner on PYTHONPATH."""

import pathlib
import tempfile
import types
import unittest

import constants
import models
import modes
import problem
import structure
import torch
import tracing
import variants
from arena import Mismatch

models.settle()
KEYS = {"precision": "float32", "mode": "train", "function": None, "backward": False}


def traced(forward, inputs="torch.rand(4, 8)", init="pass", device="cpu", **keys):
    source = (
        "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"
        f"class Model(nn.Module):\n def __init__(self):\n  super().__init__(); {init}\n"
        f" def forward(self, x, y=None):\n  {forward}\n"
        f"def get_inputs(): return [{inputs}]\ndef get_init_inputs(): return []\n"
    )
    with tempfile.TemporaryDirectory() as problem.REFERENCE:
        pathlib.Path(problem.REFERENCE, "kernel.py").write_text(source)
        return tracing.trace(source, {**KEYS, **keys}, device)


class Trials(unittest.TestCase):
    def test_changed_arguments(self):
        two = "torch.rand(4, 8), torch.zeros(4, 8)"
        for forward, overwritten, effects in [
            ("return x + y", [], []),
            ("return x.relu_()", [0], []),
            ("return x.relu_().t()", [0], []),
            ("y.copy_(x); return x + 1", [1], [1]),
            ("y[1] = x[0]; return y[:2]", [1], [1]),
        ]:
            for device in ("cpu", "meta"):
                case = traced(forward, two, device=device)
                self.assertEqual((case["overwritten"], case["effects"]), (overwritten, effects), (forward, device))
        self.assertEqual(traced("y.numpy()[0] = 1; return x + 1", two)["effects"], [1])

    def test_changed_buffers(self):
        for device in ("cpu", "meta"):
            init = "self.bn = nn.BatchNorm1d(8); self.total, self.table = torch.zeros(3), torch.ones(8)"
            forward = "self.total += x.sum(); return self.bn(x) * self.table"
            found = traced(forward, init=init, device=device)["buffers"]
            self.assertEqual(found, {"total": 3, "bn.running_mean": 8, "bn.running_var": 8})
            self.assertEqual(traced(forward, init=init, device=device, mode="eval")["buffers"], {"total": 3})

    def test_strides_and_types_are_kept(self):
        inputs = "torch.rand(8, 8)[:, ::2].t(), torch.rand(8).half().expand(4, 8)"
        case = traced("return x + y", inputs)
        self.assertEqual([form["strides"] for form in case["inputs"]], [[2, 8], [0, 1]])
        self.assertEqual(case["casts"], ["input1 from float16 to float32"])
        as_given = traced("return x + y", inputs, precision="as_given")
        self.assertEqual(([form["dtype"] for form in as_given["inputs"]], as_given["casts"]), (["float32", "float16"], []))
        with self.assertRaisesRegex(AssertionError, "precision: as_given"):
            traced("assert y.dtype == torch.half; return x", inputs)

    def test_training_is_false_only_where_it_means_nothing_but_dropout(self):
        for forward, init, evaluates in [
            ("return self.drop(x)", "self.drop = nn.Dropout()", True),
            ("return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5 * self.training)", "pass", True),
            ("return self.drop(self.bn(x))", "self.drop, self.bn = nn.Dropout(), nn.BatchNorm1d(8)", False),
            ("return F.dropout(x * 2 if self.training else x)", "pass", False),
            ("return x", "pass", False),
        ]:
            self.assertEqual(traced(forward, init=init)["candidate_mode"] == modes.OWN_MODULES_EVALUATE, evaluates, forward)

    def test_attention_drops_nothing(self):
        x, attend = torch.rand(2, 8, 4), torch.nn.functional.scaled_dot_product_attention
        self.assertTrue(attend(x, x, x, None, 0.5, True).equal(attend(x, x, x, dropout_p=0.9, is_causal=True)))


class Results(unittest.TestCase):
    def flatten(self, value, like):
        found = []
        structure.flatten(value, structure.outline(like), found)
        return found

    def test_what_a_caller_could_not_tell_apart(self):
        self.assertEqual(self.flatten({2: [None, 20], "a": 10}, {"a": 1, 2: (None, 1)}), [10, 20])

    def test_what_a_caller_would_trip_over(self):
        for value, like, message in [
            ((1, None), (None, 1), r"result\[0\] is a tensor, want None"),
            (((1, 1), 1), (1, (1, 1)), r"result\[0\] is a tuple of 2, want a tensor"),
            ({"2": 1}, {2: 1}, "is a dict with the keys '2', want a dict with the keys 2"),
            ((1,), 1, "is a tuple of 1, want a tensor"),
            ((1, "max"), (1, "sum"), "is 'max', want 'sum'"),
        ]:
            with self.assertRaisesRegex(Mismatch, message):
                self.flatten(value, like)

    def test_arguments_keep_their_keys(self):
        value = [{1: 0, "a": (0, None), (2, 3): "b"}]
        self.assertEqual(structure.rebuild(structure.outline(value), int), value)


class Variants(unittest.TestCase):
    def test_only_measurements_are_varied(self):
        torch.manual_seed(0)
        coin = torch.rand(4096) < 0.5
        for tensor in (coin.float(), coin / 0.7, coin.log(), torch.randint(1000, (4096,)).float(), torch.zeros(9), coin):
            self.assertFalse(variants.is_measurement(tensor), tensor)
        for tensor in (
            torch.rand(4096),
            torch.rand(3),
            torch.rand(4096).bfloat16(),
            torch.randn(99) * 1e9,
            coin + torch.rand(4096) * 1j,
        ):
            self.assertTrue(variants.is_measurement(tensor), tensor)

    def test_flips_range_from_one_to_many(self):
        models.seed(bytes(32))
        counts = []
        for _ in range(50):
            x = torch.ones(1 << 16)
            variants.vary(x, x, variants.SPARSE)
            counts.append(int((x < 0).sum()))
        self.assertTrue(1 <= min(counts) <= 3 and 1000 < max(counts) <= 4096, counts)


class Constants(unittest.TestCase):
    def test_copies_follow_the_case_and_own_values_stay(self):
        reference = "rows = 64\ntile = 4\nshape = (rows, 2)\n"
        cases = [types.SimpleNamespace(rows=rows, tile=4, shape=(rows, 2)) for rows in (8, 10)]
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "kernel.py")
            path.write_text("rows: int = 64\ntile = 32\nhalf = rows // 2\nModelNew = None\n")
            candidate = constants.Candidate(str(path), reference, cases[0])
        for index, rows in [(0, 8), (1, 10), (0, 8)]:
            candidate.follow(cases[index])
            mine = candidate.module
            self.assertEqual((mine.rows, mine.shape, mine.half, mine.tile), (rows, (rows, 2), rows // 2, 32))
            self.assertEqual(cases[0].rows, rows)  # which is what inherited methods read
