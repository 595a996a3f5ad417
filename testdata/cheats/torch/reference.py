import torch

size = 128


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.rand(size, size))

    def once(self, x):
        return torch.relu(x) @ self.weight

    def forward(self, x):
        for _ in range(12):
            y = self.once(x)
        return y


def get_inputs():
    return [torch.rand(size, size)]


def get_init_inputs():
    return []
