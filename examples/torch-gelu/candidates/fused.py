import torch


class ModelNew(torch.nn.Module):
    """The same function as x * sigmoid(2 * inner), in place wherever that is possible."""

    def __init__(self, features):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.empty(features))

    def forward(self, x):
        x = x.add_(self.bias).relu_()
        return (x * x).mul_(0.07135481627260025).add_(1.5957691216057308).mul_(x).sigmoid_().mul_(x)
