"""Arguments that arrive uninitialised.

As they come, they would not follow from the seed, and could even hold an answer that the reference has freed.
"""

from __future__ import annotations

from typing import Any

import models
import torch

ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


class Poisoning(torch.overrides.TorchFunctionMode):
    """Fills all that torch would leave uninitialised with one byte."""

    def __init__(self, poison: int) -> None:
        super().__init__()
        self.poison = poison
        # The storages that it has filled. A meta one is kept, or another might get its address.
        self.storages: dict[int, Any] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in ALLOCATORS and result.layout == torch.strided and result.numel():
            self.storages[result.untyped_storage()._cdata] = result if result.is_meta else None
            models.fill_bytes(result, self.poison)
        return result

    def is_blank(self, leaf: Any) -> bool:
        """Of a meta tensor, only the version can tell."""
        if not isinstance(leaf, torch.Tensor) or leaf.untyped_storage()._cdata not in self.storages:
            return False
        return bool(leaf._version == 0 if leaf.is_meta else (models.bytes_of(leaf) == self.poison).all())
