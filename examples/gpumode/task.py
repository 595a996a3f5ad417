import torch

input_t = tuple[torch.Tensor, torch.Tensor]  # the scores, and room for the places
output_t = torch.Tensor
