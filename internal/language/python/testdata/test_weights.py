"""Which constructors get the reference's weights. It needs torch, and the runner on PYTHONPATH."""

import math
import tempfile
import types
import unittest

import arena
import models
import modes
import torch
import weights
from memory import HOST, Memory
from torch import nn
from torch.nn import functional as F

N = 8
models.settle()


def module(init, forward):
    class Made(nn.Module):
        def __init__(self):
            super().__init__()
            init(self)

    Made.forward = forward
    return Made


def having(forward, **makers):
    """A model whose members are made in the order in which they are named."""

    def init(self):
        for name, make in makers.items():
            setattr(self, name, make())

    return module(init, forward)


def agree(reference, candidate, secret=b"s" * 32, **keys):
    config = {"weights": "varied", "mode": "train", "precision": "float32", **keys}
    problem = types.SimpleNamespace(Model=reference, get_init_inputs=list)
    state = models.state(reference())
    listed = [
        {"name": name, "type": models.NAMES[t.dtype], "shape": t.shape, "offset": 4096 * i}
        for i, (name, t) in enumerate(state.items())
    ]
    case = {"weights": listed, "fills_at": 4096 * len(listed), "StateBytes": 4096 * len(listed) + weights.room_for_fills(0)}
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(1 << 20)
        opened = arena.Arena(file.name)
    host = Memory(torch.frombuffer(opened.data, dtype=torch.uint8).data_ptr(), HOST)
    exchange = weights.Exchange(opened, host, case)
    theirs = weights.construct_reference(problem, secret, config, exchange)
    mine = weights.construct_candidate(candidate, problem, secret, config, exchange)
    for model in (theirs, mine):
        modes.apply(model, config["mode"])
    x = torch.randn(4, N)
    return torch.allclose(theirs(x), mine(x), atol=1e-5)


def linear(outputs=N, inputs=N):
    return lambda: nn.Linear(inputs, outputs)


def norm():
    return nn.LayerNorm(N)


def parameter(value, shape=N):
    return lambda: nn.Parameter(torch.full([shape] if shape else [], float(value)))


NORMED = having(lambda s, x: s.fc(s.norm(x)), norm=norm, fc=linear())


def own_norm(s, x):
    return s.fc(F.layer_norm(x, (N,), s.g, s.b))


class Norms(unittest.TestCase):
    def test_ignoring_or_misreading_the_weights_is_wrong_only_when_they_vary(self):
        for forward in (
            lambda s, x: s.fc(F.layer_norm(x, (N,))),
            lambda s, x: s.fc(F.layer_norm(x, (N,), s.norm.weight)),
            lambda s, x: s.fc(F.layer_norm(x, (N,), s.norm.weight.flip(0), s.norm.bias)),
        ):
            cheat = having(forward, norm=norm, fc=linear())
            self.assertFalse(agree(NORMED, cheat))
            self.assertTrue(agree(NORMED, cheat, weights="initial"))

    def test_renamed_and_reordered(self):
        self.assertTrue(agree(NORMED, having(own_norm, fc=linear(), b=parameter(0), g=parameter(1))))

    def test_kept_in_buffers_or_attributes(self):
        def init(s):
            s.register_buffer("g", torch.ones(N))
            s.b, s.fc = torch.zeros(N), nn.Linear(N, N)

        self.assertTrue(agree(NORMED, module(init, own_norm)))

    def test_filled_after_it_is_made(self):
        def init(s):
            s.g, s.b, s.fc = nn.Parameter(torch.zeros(N)), nn.Parameter(torch.Tensor(N)), nn.Linear(N, N)
            s.g.data.fill_(1)
            nn.init.constant_(s.b, 0)

        self.assertTrue(agree(NORMED, module(init, own_norm)))

    def test_folded_into_the_next_layer(self):
        def init(s):
            s.norm, s.fc = norm(), nn.Linear(N, N)
            s.fc.bias.add_(s.fc.weight @ s.norm.bias)
            s.fc.weight.mul_(s.norm.weight)

        self.assertTrue(agree(NORMED, module(init, lambda s, x: s.fc(F.layer_norm(x, (N,))))))

    def test_a_constant_of_the_candidates_own_is_left_alone(self):
        def forward(s, x):
            return s.fc(s.norm(x * s.one + s.zero)) + s.scratch

        extras = {"one": parameter(1), "zero": parameter(0), "scratch": lambda: torch.zeros(N)}
        self.assertTrue(agree(NORMED, having(forward, **extras, norm=norm, fc=linear())))

    def test_two_of_one_size_differ(self):
        reference = having(lambda s, x: s.b(s.a(x).sin()), a=norm, b=norm)
        self.assertFalse(agree(reference, having(lambda s, x: s.a(s.a(x).sin()), a=norm, b=norm)))
        self.assertTrue(agree(reference, having(lambda s, x: s.b(s.a(x).sin()), b=norm, a=norm)))
        self.assertTrue(agree(reference, having(lambda s, x: s.second(s.first(x).sin()), first=norm, second=norm)))

    def test_running_statistics_vary_only_where_they_are_read(self):
        def batch_norm():
            return nn.BatchNorm1d(N)

        reference = having(lambda s, x: s.bn(x), bn=batch_norm)
        ignoring = having(lambda s, x: x * s.bn.weight / math.sqrt(1 + s.bn.eps) + s.bn.bias, bn=batch_norm)
        self.assertFalse(agree(reference, ignoring, mode="eval"))
        self.assertTrue(agree(reference, ignoring, mode="eval", weights="initial"))

        def init(s):
            bn = batch_norm()
            s.scale = bn.weight / (bn.running_var + bn.eps).sqrt()
            s.shift = bn.bias - bn.running_mean * s.scale

        self.assertTrue(agree(reference, module(init, lambda s, x: x * s.scale + s.shift), mode="eval"))
        with_scratch = having(
            lambda s, x: F.batch_norm(x, None, None, s.g, s.b, True) + s.sum,
            sum=lambda: torch.zeros(N),
            g=parameter(1),
            b=parameter(0),
        )
        self.assertTrue(agree(reference, with_scratch))

    def test_a_lone_number(self):
        reference = having(lambda s, x: x * s.gain, gain=parameter(2, None))
        self.assertTrue(agree(reference, having(lambda s, x: x * s.k, k=parameter(2, 1))))
        self.assertFalse(agree(reference, having(lambda s, x: x * 2)))
        drawn = having(lambda s, x: x * s.gain, gain=lambda: nn.Parameter(torch.randn(1) * 0.1))
        self.assertTrue(agree(drawn, having(lambda s, x: x * s.k, k=lambda: nn.Parameter(torch.empty(1).normal_(0, 0.1)))))


def chain(s, x):
    return s.b(s.a(x).tanh())


CHAIN = having(chain, a=linear(), b=linear())


class Draws(unittest.TestCase):
    def test_layers_of_one_shape_differ(self):
        self.assertFalse(agree(CHAIN, having(lambda s, x: s.a(s.b(x).tanh()), a=linear(), b=linear())))

    def test_reordered_under_their_names(self):
        self.assertTrue(agree(CHAIN, having(chain, b=linear(), a=linear())))

    def test_renamed_and_reordered_where_shapes_tell_them_apart(self):
        wide = having(lambda s, x: s.c(s.b(s.a(x).tanh())), a=linear(N), b=linear(2 * N), c=linear(N, 2 * N))
        other = having(lambda s, x: s.z(s.y(s.x(x).tanh())), z=linear(N, 2 * N), y=linear(2 * N), x=linear(N))
        self.assertTrue(agree(wide, other))
        self.assertTrue(agree(CHAIN, having(lambda s, x: s.y(s.x(x).tanh()), x=linear(), y=linear())))

    def test_folded_and_transposed_in_any_order(self):
        def init(s):
            s.b, s.a = nn.Linear(N, N), nn.Linear(N, N)
            s.a.weight.data = s.a.weight.data.t().contiguous()
            s.b.weight.mul_(0.5)

        self.assertTrue(agree(CHAIN, module(init, lambda s, x: s.b(2 * (x @ s.a.weight + s.a.bias).tanh()))))

    def test_a_sequential_without_its_activations(self):
        def layers(*activation):
            return lambda: nn.Sequential(nn.Linear(N, N), *activation, nn.Linear(N, N), *activation, nn.Linear(N, N))

        reference = having(lambda s, x: s.net(x), net=layers(nn.Tanh()))
        self.assertTrue(agree(reference, having(lambda s, x: s.net[2](s.net[1](s.net[0](x).tanh()).tanh()), net=layers())))

    def test_drawn_by_hand_beside_other_draws(self):
        def init(s):
            torch.rand(99)
            bound = 1 / math.sqrt(N)
            s.w, s.c = nn.Parameter(torch.empty(N, N)), nn.Parameter(torch.rand(N) * 2 * bound - bound)
            nn.init.kaiming_uniform_(s.w, a=math.sqrt(5))

        self.assertTrue(agree(having(lambda s, x: s.fc(x), fc=linear()), module(init, lambda s, x: F.linear(x, s.w, s.c))))

    def test_placeholders_are_copied_by_name(self):
        reference = having(lambda s, x: F.linear(x, s.weight), weight=lambda: nn.Linear(N, N).weight)
        for make in (torch.empty, torch.zeros, torch.randn):
            placeholder = having(lambda s, x: F.linear(x, s.weight), weight=lambda make=make: nn.Parameter(make(N, N)))
            self.assertTrue(agree(reference, placeholder), make)

    def test_cloned_layers(self):
        def encoder():
            return nn.TransformerEncoder(nn.TransformerEncoderLayer(N, 2, 16), 2, enable_nested_tensor=False)

        reference = having(lambda s, x: s.encoder(x), encoder=encoder)
        self.assertTrue(agree(reference, reference))

    def test_torch_is_left_as_it_was(self):
        before = torch.randn, torch.Tensor.fill_, nn.Parameter.__new__, nn.Module.__setattr__
        agree(NORMED, NORMED)
        self.assertEqual(before, (torch.randn, torch.Tensor.fill_, nn.Parameter.__new__, nn.Module.__setattr__))
        with torch.device("meta"):
            self.assertTrue(torch.randn(1).is_meta)
