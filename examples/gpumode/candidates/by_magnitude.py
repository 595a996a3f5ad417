"""Wrong: a large negative score is not a large score."""

from task import input_t, output_t


def custom_kernel(data: input_t) -> output_t:
    scores, places = data
    return scores.abs().topk(places.shape[1]).indices
