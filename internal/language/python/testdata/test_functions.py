"""Problems that are functions: what each side is called with, and what is taken for its outputs."""

import pathlib
import struct
import tempfile
import unittest
from unittest import mock

import arena
import declared
import header
import torch
import tracing
from arena import Mismatch
from problem import Complaint
from rig import POISON, Problem, function

NAMED = """
def run(x, y, *, gain=1): return (x - y) * gain
def make(n): return {"gain": 3, "y": torch.randn(n), "x": torch.randn(n)}
"""
FOUR = [{"n": 4}]


def is_poison(tensor):
    return bool((tensor.view(torch.uint8) == POISON).all())


class Arguments(unittest.TestCase):
    def test_named_arguments_go_by_name_or_else_by_position(self):
        p = Problem(self, NAMED, FOUR)
        self.assertEqual(p.names("in"), ["x", "y", "gain"])
        for parameters in ("x, y, gain", "gain, y, x", "x, y, /, *, gain", "x, y, gain, block=64"):
            self.assertEqual(p.wrong_in(f"def run({parameters}): return (x - y) * gain"), [], parameters)
        self.assertEqual(p.wrong_in("def run(a, b, gain): return (a - b) * gain"), [])
        self.assertEqual(p.wrong_in("def run(b, a, gain): return (a - b) * gain"), ["output"])
        with self.assertRaisesRegex(Complaint, r"run\(x\) cannot be called with \(x, y, gain\)"):
            p.candidate("def run(x): pass")

    def test_what_cannot_be_spread_is_the_only_argument(self):
        for made, use, names in [
            ("torch.rand(4)", "data", ["data"]),
            ("torch.rand(4), [torch.rand(4)]", "data[0] + data[1][0]", ["data[0]", "data[1][0]"]),
            ("{'a': torch.rand(4), '../b': torch.rand(4)}", "data['a'] + data['../b']", ["data.a", "data[1]"]),
            ("((torch.rand(4),),)", "data[0]", ["data[0]"]),
        ]:
            p = Problem(self, f"def run(data): return {use} * 2\ndef make(): return {made}")
            self.assertEqual((p.names("in"), p.wrong_in(f"def run(d):\n data = d\n return {use} * 2")), (names, []))

    def test_nested_values_stay_what_they_are(self):
        source = """
import typing
class Pair(typing.NamedTuple):
    low: torch.Tensor
    high: torch.Tensor
    def width(self): return self.high - self.low
def run(pair, options):
    assert pair.low.stride() == (2,) and pair.high.stride() == (0,)
    assert options == ["tanh", None, torch.float64, (2, 3), float("inf"), True] and type(options[3][0]) is int
    return Pair(pair.width().to(options[2]), pair.low * 2)
def make(shape):
    return Pair(torch.rand(8)[::2], torch.rand(1).expand(4)), ["tanh", None, torch.float64, shape, float("inf"), True]
"""
        p = Problem(self, source, [{"shape": [2, 3]}])
        self.assertEqual(p.names("in")[:2], ["pair.low", "pair.high"])
        self.assertEqual(p.wrong_in("def run(p, _): return [p.width().double(), p.low + p.low]"), [])

    def test_a_number_may_be_fixed_in_one_case_and_drawn_in_another(self):
        source = """
import random
def run(x, k, scale): return x[k] * scale + x
def make(n, scale): return torch.rand(n), random.randrange(n), scale
"""
        p = Problem(self, source, [{"n": 1000, "scale": 1}, {"n": 1, "scale": 0.5}])
        first, second = p.drawn()
        self.assertNotEqual(first["k"], second["k"])
        self.assertEqual(repr(first["scale"]), "1")
        self.assertEqual(p.wrong_in("def run(x, k, scale):\n assert type(k) is int\n return x + x[k]"), [])
        self.assertEqual([p.drawn(case=1)[0][name] for name in ("k", "scale")], [0, 0.5])

    def test_a_number_that_only_seemed_fixed_is_never_replaced_silently(self):
        p = Problem(self, "k = 1\ndef run(x, k): return x * k\ndef make(): return torch.rand(4), k")
        p.reference.sources[0].module.k = 2
        with self.assertRaisesRegex(Complaint, "make gave 2 for k, which had seemed to be always 1"):
            p.drawn()

    def test_a_seed_parameter_gets_a_fresh_secret(self):
        source = """
def run(x): return x * 2
def make(seed, device): return torch.rand(4, generator=torch.Generator(device).manual_seed(seed))
"""
        p = Problem(self, source)
        rows = [tuple(call["x"].tolist()) for seed in (1, 2, 1) for call in p.drawn(seed)]
        self.assertEqual((len(set(rows)), rows[:2]), (4, rows[4:]))
        with self.assertRaisesRegex(Complaint, "make gives the same arguments in every call"):
            Problem(self, source, [{"seed": 42}])
        Problem(self, source, [{"seed": 42}], allow_trivial=True)

    def test_weights_drawn_at_import_are_the_same_on_both_sides(self):
        source = "w = torch.randn(4)\ndef run(x): return x * w\ndef make(): return torch.rand(4)"
        self.assertEqual(Problem(self, source).wrong_in(source), [])

    def test_a_candidate_does_not_inherit_the_entry(self):
        with self.assertRaisesRegex(Complaint, "the file does not define run; it defines: runs"):
            Problem(self, NAMED, FOUR).candidate("def runs(x, y, gain): pass")

    def test_a_module_keeps_its_own_ways(self):
        source = LAYERS.replace("[torch.randn(3, 4), torch.randint(5, (3,))]", "torch.randn(2, 3, 4)")
        self.assertEqual(Problem(self, source, function=None).wrong_in("ModelNew = Model"), [])
        with self.assertRaisesRegex(Complaint, "does not define Model; .* name it with `entry`"):
            Problem(self, NAMED, function=None)

    def test_each_fault_of_a_reference_is_named(self):
        run, make = "def run(x): return x * 2\n", "def make(n): return torch.rand(n)\n"
        for source, message in [
            (make, "does not define run, which `entry` names; it defines: make"),
            (run, "does not define make, which `inputs` names; it defines: run"),
            ("class run(nn.Module): pass\n" + make, "run is a class"),
            (run + "make = [1]", "make is of type list"),
            (run + "def make(rows): pass", r"make\(rows\) cannot take the case's variables \(n\)"),
            (run + "def make(n): pass", "make returns nothing"),
            (run + "def make(n): return object()", "make gives x the type object"),
            ("def run(x, y): pass\ndef make(n): return 1, 2, 3", r"run\(x, y\) cannot take .* a tuple of 3"),
            ("def run(x, y): pass\ndef make(n): return {'x': 1, 'z': 2}", "a dict with the keys 'x', 'z'"),
            ("def run(x): pass\n" + make, "the entry returns no tensor, and changes nothing"),
        ]:
            with self.assertRaisesRegex(Complaint, message):
                Problem(self, source, FOUR)


class Destinations(unittest.TestCase):
    def test_an_uninitialised_argument_is_poisoned_and_never_varied(self):
        source = """
def run(x, out): torch.mul(x, 2, out=out)
def make(): return torch.empty(64).uniform_(), torch.rand(64).new_empty(64)
"""
        p = Problem(self, source)
        for case in range(len(p.reference.config["Cases"])):
            call = p.drawn(case=case)[0]
            self.assertTrue(is_poison(call["out"]) and not is_poison(call["x"]))
        self.assertEqual(p.wrong_in("def run(x, out): return out.copy_(x + x)"), [])
        self.assertEqual(p.wrong_in("def run(x, out): return x + x"), ["out_after_call"])

    def test_a_problem_too_large_to_run_in_its_build_is_described_alike(self):
        source = """
def run(x, k, out): torch.mul(x, k, out=out)
def make(): return torch.empty(64).uniform_(), 3, torch.empty(64)
"""
        small = Problem(self, source).reference.config["Cases"]
        with mock.patch("tracing.SMALL", 0), mock.patch("tracing.trace", wraps=tracing.trace) as trace:
            self.assertEqual(Problem(self, source).reference.config["Cases"], small)
        self.assertEqual({call.args[2] for call in trace.call_args_list}, {"meta"})

    def test_a_candidate_may_take_destinations_or_return(self):
        source = "def run(x): return {'a': x * 2, 'b': x.argsort()}\ndef make(): return torch.rand(4)"
        adds = "def run(x, a, b):\n a += 2 * x\n b += x.argsort()"
        zeroed, poisoned = (Problem(self, source, function=function(destinations=kind)) for kind in ("zeroed", "poisoned"))
        self.assertEqual((zeroed.wrong_in(adds), poisoned.wrong_in(adds)), ([], ["output0", "output1"]))
        for honest in [
            source,
            "def run(x, block=64, warps=4): return {'b': x.argsort(), 'a': x + x}",
            "def run(x, a, b): a.copy_(2 * x), b.copy_(x.argsort())",
            "takes_destinations = True\ndef run(*t): t[1].copy_(2 * t[0]), t[2].copy_(t[0].argsort())",
        ]:
            self.assertEqual(poisoned.wrong_in(honest), [], honest)
        self.assertEqual(poisoned.wrong_in("def run(x, a, b): return a.copy_(x * 2), x.argsort()"), ["output1"])
        with self.assertRaisesRegex(Complaint, r"cannot be called with \(x\) or \(x, output0, output1\)"):
            poisoned.candidate("def run(x, a): pass")
        with self.assertRaisesRegex(Complaint, "the spec has no `destinations`"):
            Problem(self, source).candidate("takes_destinations = True\ndef run(*t): pass")


class Sources(unittest.TestCase):
    def test_only_those_that_can_use_the_precompiled_header_wait_for_it(self):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in ("binding.cpp", "kernel.cu"):
            (folder / name).write_text("#include <torch/extension.h>")
        (folder / "plain.cpp").write_text("int f();")
        for names, wants in [(["plain.cpp", "binding.cpp"], True), (["plain.cpp", "kernel.cu", "absent.cpp"], False)]:
            self.assertEqual(header.includes_header({"sources": [folder / name for name in names]}), wants)


def arg(name, kind, dtype="float32", shape=(4,), bits=0):
    fill = {"Kind": "normal", "Offset": 0, "Scale": 1}
    return {"name": name, "kind": kind, "dtype": dtype, "shape": list(shape), "fill": fill, "bits": bits}


class Declared(unittest.TestCase):
    HALF = struct.unpack("I", struct.pack("f", 0.5))[0]
    ARGS = [arg("y", "out"), arg("x", "in"), arg("total", "inout"), arg("a", "scalar", bits=HALF), arg("work", "scratch")]

    def problem(self, source, args=ARGS):
        return Problem(self, source, declared=[args], function=function(inputs=""))

    def test_either_side_may_write_or_return(self):
        forms = [
            "def run(y, x, total, a, work):\n y.copy_(work.copy_(x) * a); total += x\n return y",
            "def run(y, x, total, a):\n y.copy_(x * a); total += x\n return 0",
            "def run(x, total, a):\n total += x\n return x * 0.5",
        ]
        for reference in forms:
            p = self.problem(reference)
            self.assertEqual(p.names("out"), ["y", "total_after_call"])
            self.assertEqual([p.wrong_in(candidate) for candidate in forms], [[]] * 3)
            self.assertEqual(p.wrong_in("def run(y, x, total, a): return x * a"), ["y", "total_after_call"])

    def test_outputs_need_no_declaring_and_may_come_by_name(self):
        self.assertEqual(self.problem("def run(x): return x * 2", [arg("x", "in")]).wrong_in("run = lambda x: x + x"), [])
        args = [arg("x", "in"), arg("low", "out"), arg("high", "out")]
        p = self.problem("def run(x): return {'high': x + 1, 'low': x - 1}", args)
        self.assertEqual(p.wrong_in("def run(x, low, high): low.copy_(x - 1), high.copy_(x + 1)"), [])

    def test_a_reference_that_contradicts_them_is_refused(self):
        args = [arg("x", "in"), arg("y", "out")]
        for source, message in [
            ("def run(): pass", r"run\(\) cannot be called with \(x\) or \(x, y\)"),
            ("def run(x): return x.double()", r"gives float64 of shape \[4\] for y, and `args` declares float32"),
            ("def run(x): return x, x", "returns a tuple of 2, and `args` declares y as `out`"),
            ("def run(x): pass", "returns None, and"),
            ("def run(x, y): return x * 2", "returns another tensor too"),
        ]:
            with self.assertRaisesRegex(Complaint, message):
                self.problem(source, args)

    def test_fills(self):
        def integers(dtype, low, high):
            return declared.draw([4096], dtype, {"Kind": "integers", "Low": low % 2**64, "Span": high - low}).tolist()

        for dtype, low, high in [(torch.int8, -3, 2), (torch.bool, 0, 1), (torch.uint64, 2**64 - 3, 2**64 - 1)]:
            self.assertEqual(set(integers(dtype, low, high)), set(range(low, high + 1)))
        for low, high in [(-(2**63), 2**63 - 1), (0, 2**63 - 1), (-(2**62), 2**63 - 1)]:
            drawn = integers(torch.int64, low, high)
            self.assertTrue(low <= min(drawn) < low + 2**60 and high - 2**60 < max(drawn) <= high)
        parts = torch.view_as_real(declared.draw([4096], torch.complex64, {"Kind": "uniform", "Offset": 2, "Scale": 3}))
        self.assertTrue(2 <= parts.min() < 2.1 and 4.9 < parts.max() <= 5)
        wide = declared.draw([64], torch.float8_e4m3fn, {"Kind": "normal", "Offset": 0, "Scale": 1000})
        self.assertEqual(wide.float().abs().max(), 448)


LAYERS = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.LayerNorm(4)
    def forward(self, x, labels): return self.norm(self.a(x).tanh() * self.b(x)), labels + 1
def get_inputs(): return [torch.randn(3, 4), torch.randint(5, (3,))]
def get_init_inputs(): return []
"""


class Gradients(unittest.TestCase):
    def module(self, source=LAYERS, **keys):
        return Problem(self, source, function=None, backward=True, **keys)

    def test_they_are_those_of_autograd_for_a_fresh_upstream_gradient(self):
        source = """
def run(x, w, unused, k): return (x * w)[k]
def make():
    torch.manual_seed(0)
    return torch.rand(4), torch.rand(4), torch.rand(2), torch.arange(4)
"""
        p = Problem(self, source, backward=True, allow_trivial=True)
        (first, second), got = p.drawn(), p.answer(p.reference)
        self.assertEqual(list(got), ["output", "x.grad", "w.grad", "unused.grad"])
        self.assertTrue(got["x.grad"].equal(first["upstream_of_output"] * first["w"]) and not got["unused.grad"].any())
        upstream = [call["upstream_of_output"] for call in (first, second, p.drawn(2)[0])]
        self.assertEqual(len(torch.cat(upstream).unique()), 12)  # though the problem seeds torch itself
        self.assertEqual(p.wrong_in("def run(x, w, unused, k): return x * w.detach()"), ["w.grad"])
        with self.assertRaisesRegex(Mismatch, "output does not require grad"):
            p.wrong_in("def run(x, w, unused, k): return (x * w).detach()")

    def test_parameters_are_found_by_their_values(self):
        def candidate(init, body):
            return (
                f"class ModelNew(nn.Module):\n def __init__(self):\n  super().__init__(); {init}\n"
                f" def forward(self, x, labels):\n  {body}\n  return self.n(u.tanh() * v), labels + 1"
            )

        p, made = self.module(), "self.n = nn.LayerNorm(4); a, b = nn.Linear(4, 4), nn.Linear(4, 4); "
        self.assertEqual(len(p.names("out")), 2 + 1 + 6)
        fused = "self.w = nn.Parameter(torch.cat([a.weight, b.weight]){}); "
        fused += "self.c = nn.Parameter(torch.cat([a.bias, b.bias]))"
        for init, body, wrong in [
            ("self.q, self.p = b, a", "u, v = self.p(x), self.q(x)", []),
            (fused.format(""), "u, v = (x @ self.w.t() + self.c).chunk(2, 1)", []),
            (fused.format(".t().contiguous()"), "u, v = (x @ self.w + self.c).chunk(2, 1)", []),
            (fused.format(""), "u, v = (x @ self.w.t() + self.c.detach()).chunk(2, 1)", ["a.bias.grad", "b.bias.grad"]),
        ]:
            self.assertEqual(p.wrong_in(candidate(made + init, body)), wrong, init)
        with self.assertRaisesRegex(Mismatch, "its parameter q.weight does not require grad"):
            p.wrong_in(candidate(made + "self.p, self.q = a, b.requires_grad_(False)", "u, v = self.p(x), self.q(x)"))
        with self.assertRaisesRegex(Mismatch, "no parameter with the values of b.weight"):
            p.wrong_in(candidate(made + "self.p, self.hidden = a, [b]", "u, v = self.p(x), self.hidden[0](x)"))

    def test_equal_parameters_go_by_order(self):
        source = LAYERS.replace("nn.Linear(4, 4), nn.Linear(4, 4)", "nn.LayerNorm(4), nn.LayerNorm(4)")
        renamed = source.replace("class Model", "class ModelNew").replace("self.a", "self.p").replace("self.b", "self.q")
        self.assertEqual(self.module(source, weights="initial").wrong_in(renamed), [])

    def test_the_oracle_has_gradients_of_its_own(self):
        p = self.module(precision="bfloat16", oracle="float32")
        narrow, wide = (p.answer(p.reference, who=who)["a.weight.grad"] for who in (arena.BASELINE, arena.ORACLE))
        self.assertEqual((narrow.dtype, wide.dtype), (torch.bfloat16, torch.float32))
        self.assertLess((narrow - wide).norm(), wide.norm() / 10)

    def test_a_gradient_that_is_only_rounding_is_known_for_that(self):
        source = LAYERS.replace("LayerNorm(4)", "BatchNorm1d(4); nn.init.zeros_(self.norm.weight)")
        p = self.module(source.replace(".tanh() * self.b(x)", " + self.b(x).tanh()"))
        noise = p.reference.config["Cases"][0]["Noise"]
        self.assertEqual(list(noise), ["a.bias.grad"])
        self.assertLess(noise["a.bias.grad"], 1e-2)

    def test_the_widest_answer_takes_the_other_side_of_a_kink_that_rounding_could_cross(self):
        source = """
def run(x, y, mask): return (x - y).relu() * (mask == 1) + x.sin()
def make():
    x = torch.rand(4) + 1
    return x, x - torch.tensor([2e-7, -2e-7, 1e-3, 2e-7]), torch.tensor([1.0, 1, 1, 0])
"""
        p = Problem(self, source, backward=True)
        upstream, baseline = p.drawn()[0]["upstream_of_output"], p.answer(p.reference)
        widest = p.answer(p.reference, who=arena.WIDEST)
        self.assertTrue(widest["output"].float().allclose(baseline["output"]))
        for name, sides in [("x.grad", [-1, 1, 0, 0]), ("y.grad", [1, -1, 0, 0])]:
            jump = widest[name].float() - baseline[name]
            self.assertTrue(jump.allclose(upstream * torch.tensor(sides), atol=1e-6), name)

    def test_the_widest_answer_crosses_no_step_in_the_output(self):
        source = "def run(x, y): return x * (y == 0.5)\ndef make(): return torch.rand(4), torch.ones(4) / 2"
        p = Problem(self, source, backward=True)
        self.assertTrue(p.answer(p.reference, who=arena.WIDEST)["x.grad"].float().equal(p.answer(p.reference)["x.grad"]))

    def test_many_parameters_share_an_output(self):
        source = LAYERS.replace("nn.LayerNorm(4)", "nn.Sequential(*(nn.LayerNorm(4) for _ in range(40)))")
        p = self.module(source)
        self.assertEqual((len(p.args), p.names("out")[-1]), (64, "other_parameters.grad"))
        self.assertEqual(p.wrong_in("ModelNew = Model"), [])
        last = "class ModelNew(Model):\n def __init__(self): super().__init__(); self.norm[-1].bias.register_hook(torch.neg)"
        self.assertEqual(p.wrong_in(last), ["other_parameters.grad"])

    def test_inputs_that_can_have_no_gradient(self):
        source = """
def run(x, variance, cache):
    cache.copy_(x.detach())
    return nn.functional.batch_norm(x, variance * 0, variance)
def make(): return torch.rand(3, 4{}), torch.rand(4), torch.rand(3, 4)
"""
        with self.assertRaisesRegex(RuntimeError, "backward pass failed.*requires_grad=True"):
            Problem(self, source.format(""), backward=True)
        p = Problem(self, source.format(", requires_grad=True"), backward=True)
        self.assertEqual(list(p.answer(p.reference)), ["output", "cache_after_call", "x.grad"])
        with self.assertRaisesRegex(Complaint, "no output of the reference has a gradient"):
            Problem(self, "def run(x): return x.argsort()\ndef make(): return torch.rand(4)", backward=True)
