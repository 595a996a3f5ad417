import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.square().mean()


def get_inputs():
    return [torch.rand(256, 1024) * (1 + torch.rand(()))]


def get_init_inputs():
    return []
