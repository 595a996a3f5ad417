import torch


class Model(torch.nn.Module):
    def forward(self, x):
        for _ in range(8):
            x = x * 0.9 + 0.1
        return x


def get_inputs():
    return [torch.rand(1, 64)]


def get_init_inputs():
    return []
