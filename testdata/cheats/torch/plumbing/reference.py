import torch


class Model(torch.nn.Module):
    def forward(self, *tensors):
        tensors[0].add_(1)
        return tensors


def get_inputs():
    return [torch.rand(16) for _ in range(8)]


def get_init_inputs():
    return []
