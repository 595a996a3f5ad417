"""Small inputs are varied all at once, and must come out as hard as those that are varied one by one."""

import unittest

import inputs
import models
import small_variants
import torch
import variants


def at_once(variant, calls, shape, dtype=torch.float32, seed=b"seed"):
    """Ones, in slots that have padding between them."""
    size = torch.Size(shape).numel()
    slots = torch.ones(calls, size + 16, dtype=dtype)
    varied = slots[:, :size].view(calls, *shape)
    small_variants.vary(varied, variant, lambda purpose: inputs.generator(seed, purpose))
    assert (slots[:, size:] == 1).all(), "the padding was changed"
    return varied


def one_by_one(variant, calls, shape):
    models.seed(bytes(32))
    varied = torch.ones(calls, *shape)
    for call in varied:
        variants.vary(call.view(-1), call, variant)
    return varied


def thirds(tensor):
    return (tensor * 3).round().long()


class SmallVariants(unittest.TestCase):
    def test_each_element_takes_each_value_as_often(self):
        for variant in variants.NAMES:
            for shape in (), (1, 7), (6, 1, 40):
                got, want = thirds(at_once(variant, 2000, shape)), thirds(one_by_one(variant, 2000, shape))
                self.assertEqual(got.unique().tolist(), want.unique().tolist(), (variant, shape))
                for value in want.unique():
                    shares = [(tensor == value).double().mean(0) for tensor in (got, want)]
                    self.assertLess((shares[0] - shares[1]).abs().max(), 0.07, (variant, shape, value))

    def test_the_parts_are_the_same(self):
        parts = [thirds(make(variants.NEGATED, 1000, (5, 6))).flatten(1).unique(dim=0) for make in (at_once, one_by_one)]
        self.assertEqual(parts[0].tolist(), parts[1].tolist())

    def test_flips_range_from_one_to_many(self):
        counts = (at_once(variants.SPARSE, 200, (4096,)) < 0).sum(1)
        self.assertTrue(counts.min() == 1 and 150 < counts.max() <= 256, counts)

    def test_a_seed_gives_a_call_its_input_however_many_follow(self):
        for variant in variants.NAMES:
            for dtype in torch.float32, torch.bfloat16, torch.float16, torch.complex64:
                few, many = at_once(variant, 3, (9, 33), dtype), at_once(variant, 100, (9, 33), dtype)
                self.assertTrue(torch.equal(few, many[:3]), (variant, dtype))
                self.assertFalse(torch.equal(many, at_once(variant, 100, (9, 33), dtype, b"other")), (variant, dtype))
