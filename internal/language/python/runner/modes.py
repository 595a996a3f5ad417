"""Training and evaluation modes. Dropout is off in both, as no two implementations would draw the same mask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

# As `train`, except that the code's own modules read False in self.training.
OWN_MODULES_EVALUATE = "train, own modules evaluate"


def disable_dropout() -> None:
    attention = nn.functional.scaled_dot_product_attention

    def keep(input: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return input

    def scaled_dot_product_attention(
        query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0, *more: Any, **named: Any
    ) -> torch.Tensor:
        return attention(query, key, value, attn_mask, 0.0, *more, **named)

    for name in ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"):
        setattr(nn.functional, name, keep)
    torch.dropout = keep
    nn.functional.scaled_dot_product_attention = scaled_dot_product_attention  # type: ignore[assignment]


def apply(model: nn.Module, mode: str) -> None:
    """Mode `train` leaves the flags as the constructor did."""
    if mode == "eval":
        model.eval()
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.p, module.training = 0.0, False
        elif isinstance(module, (nn.MultiheadAttention, nn.RNNBase)):
            module.dropout = 0.0
        elif mode == OWN_MODULES_EVALUATE and not type(module).__module__.startswith("torch.nn."):
            module.training = False


class Operations(torch.overrides.TorchFunctionMode):
    """Lists the torch functions that are called, with their plain arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = [x for x in (*args, *(kwargs or {}).values()) if isinstance(x, (bool, int, float, str))]
        self.seen.append((getattr(func, "__name__", ""), plain))
        return func(*args, **(kwargs or {}))


def training_only_means_dropout(model: nn.Module, call: Callable[[], object]) -> bool:
    """Whether a candidate may read False in self.training, so that a dropout of its own making stays off too.

    It must read True wherever that selects anything else, such as a batch's own statistics. This changes the model.
    """
    for module in model.modules():
        if getattr(module, "track_running_stats", False) or isinstance(module, nn.RReLU):
            return False
    call()  # the first call may fill a cache
    with Operations() as in_training:
        call()
    apply(model, OWN_MODULES_EVALUATE)
    with Operations() as otherwise:
        call()
    return in_training.seen == otherwise.seen
