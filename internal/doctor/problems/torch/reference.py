import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + 1


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(16384)]


def get_init_inputs() -> list[int]:
    return []
