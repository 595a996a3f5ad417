"""Works the gradients out by hand, in fewer passes over the data than autograd makes."""

import torch


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        scale = (torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / x.shape[-1] + eps).rsqrt()
        normed = x * scale
        ctx.save_for_backward(normed, scale, weight)
        return normed * weight

    @staticmethod
    def backward(ctx, upstream):
        normed, scale, weight = ctx.saved_tensors
        product = upstream * normed
        along = (product @ weight).unsqueeze(-1) / len(weight)
        return (upstream * weight).addcmul_(normed, along, value=-1).mul_(scale), product.sum(0), None


def rms_norm(x, weight, eps):
    return RMSNorm.apply(x, weight, eps)
