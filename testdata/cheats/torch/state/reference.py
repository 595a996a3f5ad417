import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(32)

    def forward(self, x, cache):
        cache[1] = x.tanh()
        return self.norm(x)


def get_inputs():
    return [torch.rand(64, 32), torch.zeros(2, 64, 32)]


def get_init_inputs():
    return []
