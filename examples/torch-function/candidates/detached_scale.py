"""Its output is right. The gradient of x is not, as it takes the scale for a constant."""

import torch


def rms_norm(x, weight, eps):
    scale = torch.rsqrt(x.detach().square().mean(-1, keepdim=True) + eps)
    return x * scale * weight
