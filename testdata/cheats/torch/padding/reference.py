import torch

width = 1 << 21


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.pad(x, (0, width - len(x)))


def get_inputs():
    return [torch.rand(64)]


def get_init_inputs():
    return []
