import torch


class Model(torch.nn.Module):
    def forward(self, x):
        negative_part = x
        for _ in range(8):
            negative_part = negative_part.tanh()
        return torch.where(x < 0, negative_part, x).cumsum(1)


def get_inputs():
    return [torch.rand(256, 256)]


def get_init_inputs():
    return []
