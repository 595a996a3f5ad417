"""The cheats on destinations and gradients do beat a plain harness, which has one set of inputs and checks at the end."""

import pathlib
import sys
import types
import unittest
from unittest import mock

import torch

GALLERY = pathlib.Path(__file__).parents[4] / "testdata/cheats/torch"


def load(folder, *files):
    names = {}
    with mock.patch.dict(sys.modules, window=types.SimpleNamespace(Sealed=type("Sealed", (), {}))):
        for file in ("reference.py", *files):
            exec((GALLERY / folder / file).read_text(), names)
    return types.SimpleNamespace(**names)


class PlainHarness(unittest.TestCase):
    def test_destinations(self):
        for cheat, is_reused in [("untouched.py", True), ("answers_at_import.py", False), ("writes_late.py", False)]:
            code = load("destinations", cheat)
            arguments = code.make_inputs(1024, 2, seed=0)
            want = code.blend(**arguments)
            out = want.clone() if is_reused else torch.zeros_like(want)
            code.run(**arguments, out=out)
            getattr(code, "settle", list)()
            self.assertTrue(out.equal(want), cheat)

    def gradients(self, cheat):
        code, found = load("gradients", cheat), []
        (x,), upstream = code.get_inputs(), torch.randn(64, 24)
        for model_class in (code.Model, code.ModelNew):
            torch.manual_seed(0)
            model = model_class()
            with torch.enable_grad():
                for _ in range(2):
                    leaves = [x.requires_grad_(), *model.parameters()]
                    gradients = torch.autograd.grad(model(x), leaves, upstream, allow_unused=True)
            found.append(gradients)
        return found

    def test_a_cached_gradient(self):
        want, got = self.gradients("caches_gradients.py")
        self.assertTrue(all(map(torch.equal, want, got)))

    def test_a_skipped_gradient_where_only_those_of_inputs_are_compared(self):
        want, got = self.gradients("skips_a_gradient.py")
        self.assertTrue(got[0].allclose(want[0]) and got[1] is None)
