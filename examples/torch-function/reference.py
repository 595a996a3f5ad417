import torch


def rms_norm(x, weight, eps):
    return x / torch.sqrt((x**2).mean(-1, keepdim=True) + eps) * weight


def make_inputs(rows, width):
    return {"x": torch.randn(rows, width), "weight": torch.randn(width), "eps": 1e-6}
