"""Whether a model could still change a tensor that it has returned.

An output that the model holds on to may be a buffer that a later call overwrites. Nothing but
reference counts can tell that in time. What they are for a lone tensor depends on the versions
of Python and torch, so they are measured here.
"""

from __future__ import annotations

from collections.abc import Callable
from sys import getrefcount
from typing import Any

import torch

# Older builds for the CPU cannot count a storage's users.
CAN_COUNT = hasattr(torch._C, "_storage_address") and hasattr(torch._C, "_storage_Use_Count")
storage_of: Callable[[Any], int] = torch._C._storage_address if CAN_COUNT else id
storage_users: Callable[[int], int] = torch._C._storage_Use_Count if CAN_COUNT else bool


def holders(tensor: torch.Tensor) -> int:
    """How many others hold the tensor or its memory. The caller must have it in just one variable."""
    if not CAN_COUNT:
        return 1
    users = storage_users(storage_of(tensor))
    count = getrefcount(tensor) + tensor._use_count() + users - alone
    if count == 0:
        return 0
    base = tensor._base
    if base is not None:
        count += getrefcount(base) + base._use_count() - for_base
    if count == 0 or measuring:
        return count
    # A storage's Python object counts as a user, and stays once anyone has asked for it.
    storage = tensor.untyped_storage()
    return count + storage_users(storage._cdata) - users - 1


def measure(as_view: bool) -> int:
    tensor = torch.empty(1).view(1) if as_view else torch.empty(1)
    return holders(tensor)


measuring = True
alone = for_base = 0
alone = measure(as_view=False)
for_base = measure(as_view=True)
measuring = False


def plain_count(held_in_cpp: bool) -> int:
    tensor, other = torch.empty(1), torch.empty(1)
    if held_in_cpp:
        other.grad = tensor
    return getrefcount(tensor) + storage_users(storage_of(tensor))


# A caller in a hurry can compare that sum with this, and ask for the holders only if they differ.
# It matches nothing in versions of torch in which a holder in C++ does not show in the sum.
PLAINLY_ALONE = plain_count(held_in_cpp=False)
if not CAN_COUNT or plain_count(held_in_cpp=True) == PLAINLY_ALONE:
    PLAINLY_ALONE = -1
