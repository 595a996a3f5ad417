import torch
from task import input_t, output_t


def generate_input(rows: int, columns: int, k: int, seed: int) -> input_t:
    generator = torch.Generator(device="cuda").manual_seed(seed)
    scores = torch.randn(rows, columns, device="cuda", generator=generator)
    return scores, torch.empty(rows, k, device="cuda", dtype=torch.int64)


def ref_kernel(data: input_t) -> output_t:
    scores, places = data
    return places.copy_(scores.argsort(descending=True)[:, : places.shape[1]])


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    scores, places = data
    if (output.sort().values.diff() == 0).any():
        return False, "a place is given twice"
    picked = scores.gather(1, output).sort(descending=True).values
    return picked.equal(scores.topk(places.shape[1]).values), "a larger score was left out"
