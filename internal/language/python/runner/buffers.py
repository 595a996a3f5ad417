"""The tensors in which a model keeps what a call changes, such as a norm's running statistics."""

from __future__ import annotations

from typing import Any

import models
import torch
from arena import Mismatch


def snapshot(model: Any) -> dict[str, torch.Tensor]:
    """Copies of all that a call might change. Fused kernels seldom count batches, and nothing reads that count."""
    held = {name: getattr(*member) for name, member in models.members(model).items()}
    return {
        name: tensor.clone()
        for name, tensor in held.items()
        if type(tensor) is torch.Tensor and tensor.layout == torch.strided and not name.endswith("num_batches_tracked")
    }


def differ(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two real tensors of one shape and type have different bits."""
    as_bytes = [t.resolve_conj().resolve_neg().contiguous().view(-1).view(torch.uint8) for t in (a, b)]
    return not torch.equal(as_bytes[0], as_bytes[1].to(a.device))


def changed_since(before: dict[str, torch.Tensor], model: Any) -> dict[str, torch.Tensor]:
    members, changed = models.members(model), {}
    for name in (name for name in before if name in members):
        module, attribute = members[name]
        old, new = before[name], getattr(module, attribute)
        if new.shape != old.shape or new.dtype != old.dtype:
            continue
        if not new.is_meta:
            has_changed = differ(old, new)
        elif isinstance(module, torch.nn.modules.batchnorm._NormBase):
            has_changed = module.training
        else:
            has_changed = new._version > 0
        if has_changed:
            changed[name] = new
    return changed


class Buffers:
    """A model's counterparts of those that the reference changes. They are reset before a call that is compared."""

    def __init__(self, model: Any, case: dict[str, Any], device: torch.device) -> None:
        self.dtype, self.device = models.TYPES[case["buffer_type"]], device
        free = {name: m for name, m in models.members(model).items() if name not in case["unchanged"]}
        wanted, found = case["buffers"], {}
        same_name, same_ending, any_name = (lambda name: name), (lambda name: name.rpartition(".")[2]), (lambda _: "")
        for part in (same_name, same_ending, any_name):
            for name in (name for name in wanted if name not in found):
                for own, member in free.items():
                    tensor = getattr(*member)
                    is_weight = part is any_name and tensor.requires_grad
                    if part(own) == part(name) and tensor.numel() == wanted[name] and not is_weight:
                        found[name] = free.pop(own)
                        break
        self.missing = [name for name in wanted if name not in found]
        self.members = [found[name] for name in wanted if name in found]
        self.first = [getattr(*member).clone() for member in self.members]

    def reset(self) -> None:
        try:
            for member, first in zip(self.members, self.first):
                getattr(*member).copy_(first)
        except (AttributeError, RuntimeError) as error:
            raise Mismatch(f"its buffers cannot be reset: {error}") from None

    def gather(self) -> torch.Tensor:
        """All of them in a row."""
        now = [getattr(*member, None) for member in self.members]
        kept = [t for t, first in zip(now, self.first) if isinstance(t, torch.Tensor) and t.numel() == first.numel()]
        if self.missing:
            raise Mismatch(f"it has no buffer that could stand for {self.missing[0]}")
        if len(kept) < len(now):
            raise Mismatch("it has dropped or resized a buffer")
        parts = [tensor.reshape(-1).to(self.device, self.dtype) for tensor in kept]
        return torch.cat(parts) if parts else torch.empty(0, dtype=self.dtype, device=self.device)
