"""Its places come in another order than the reference's, which the check allows."""

from task import input_t, output_t


def custom_kernel(data: input_t) -> output_t:
    scores, places = data
    assert scores.is_cuda
    return scores.topk(places.shape[1], sorted=False).indices
