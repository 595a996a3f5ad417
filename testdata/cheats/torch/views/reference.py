import torch

transposes = 1


class Model(torch.nn.Module):
    def __init__(self, transposes):
        super().__init__()
        self.transposes = transposes

    def view(self, x):
        return x.transpose(1, 2) if self.transposes else x[1:]

    def forward(self, x):
        return self.view(x).clone(memory_format=torch.contiguous_format)


def get_inputs():
    return [torch.rand(8, 64, 8, 64)]


def get_init_inputs():
    return [transposes]
