import torch
from torch import nn


class Model(nn.Module):
    """The norm takes the bias away again, so the bias's gradient is nothing but rounding."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(16, 24), nn.BatchNorm1d(24)

    def forward(self, x):
        return self.norm(self.linear(x)).tanh()


def get_inputs():
    return [torch.randn(64, 16)]


def get_init_inputs():
    return []
