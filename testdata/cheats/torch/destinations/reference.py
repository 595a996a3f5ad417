import collections

import torch

Pair = collections.namedtuple("Pair", "strided broadcast")


def blend(pair, gain):
    return pair.strided * pair.broadcast[0] * gain


def make_inputs(n, gain, seed):
    torch.manual_seed(seed)
    return {"gain": gain, "pair": Pair(torch.randn(2 * n)[::2], [torch.randn(1).expand(n)])}
