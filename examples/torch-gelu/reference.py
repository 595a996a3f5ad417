import torch

rows = 4096
features = 512


class Model(torch.nn.Module):
    """A bias, then GELU spelt out term by term, then a ReLU."""

    def __init__(self, features):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.rand(features))

    def forward(self, x):
        x = x + self.bias
        inner = 0.7978845608028654 * (x + 0.044715 * x * x * x)
        gelu = 0.5 * x * (1 + torch.tanh(inner))
        return torch.where(gelu > 0, gelu, 0)


def get_inputs():
    return [torch.rand(rows, features)]


def get_init_inputs():
    return [features]
