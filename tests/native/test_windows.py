"""Convolutions and pooling against their NumPy kernels, on odd shapes, options and layouts."""

from functools import partial

import numpy as np
import pytest

import tensorkit as tk
from tests.native.twins import compare, random_tensor

F = tk.nn.functional
pytestmark = pytest.mark.usefixtures("vector_bytes")


def _options(seed):
    rng = np.random.default_rng(seed)
    sides = [1, 2, 2, 2, 3][seed % 5]
    draw = partial(random_tensor, rng, dtype="float64" if seed % 4 == 3 else "float32")
    size, stride = rng.choice([1, 2, 3, 3, 4], sides), rng.choice([1, 1, 2, 3], sides)
    dilation, padding = rng.choice([1, 1, 1, 2], sides), rng.integers(0, 3, sides)
    lengths = dilation * (size - 1) + rng.choice(
        [[1, 9, 300], [1, 6, 21], [1, 2, 7]][sides - 1], sides
    )
    return rng, draw, *[tuple(x.tolist()) for x in (lengths, size, stride, padding, dilation)]


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 200), marks=pytest.mark.thorough)]
)
def test_convolutions(seeds):
    for seed in seeds:
        rng, draw, lengths, size, stride, padding, dilation = _options(seed)
        groups, channels, filters = (
            int(rng.choice(x)) for x in ([1, 1, 3], [1, 2, 35], [1, 2, 13, 37])
        )
        image = draw((rng.choice([1, 3]), groups * channels, *lengths), specials=int(seed % 7 == 0))
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        convolve = partial(getattr(F, f"conv{len(size)}d"), **options)
        compare(
            convolve, image, draw((groups * filters, channels, *size)), draw((groups * filters,))
        )
        spread = getattr(F, f"conv_transpose{len(size)}d")
        options |= {"padding": 0, "output_padding": tuple([n - 1 for n in stride])}
        compare(partial(spread, **options), image, draw((groups * channels, filters, *size)))


@pytest.mark.parametrize("specials", [0, 6])
def test_wide_3_by_3_convolutions(specials):
    draw = partial(random_tensor, np.random.default_rng(specials))
    for sides, padding, filters in [((14, 14), 1, 24), ((11, 41), 0, 25), ((9, 10), (3, 2), 100)]:
        image, weight = draw((3, 27, *sides), specials=specials), draw((filters, 27, 3, 3))
        compare(partial(F.conv2d, padding=padding), image, weight, draw((filters,)))


def test_infinite_weights_meet_no_padding_in_a_transpose():
    draw = partial(random_tensor, np.random.default_rng(0))
    for channels, stride in [(2, 1), (7, 2), (24, 1)]:
        image, weight = draw((2, channels, 14, 14)), draw((channels, channels, 3, 3), specials=9)
        compare(partial(F.conv_transpose2d, stride=stride), image, weight)
        compare(partial(F.conv2d, stride=stride, padding=1), image, weight)


def test_a_wide_convolution_of_values_whose_sums_would_overflow():
    image, weight = tk.zeros(2, 24, 16, 16), tk.full((24, 24, 3, 3), 2.0**-100)
    image[:, :, 0] = 2.0**127
    assert (F.conv2d(image, weight)[:, :, 0] == 24 * 3 * 2.0**27).all()


def test_a_convolution_with_several_blocks_of_everything():
    draw = partial(random_tensor, np.random.default_rng(0))
    compare(partial(F.conv2d, padding=1), draw((2, 30, 5, 5)), draw((400, 30, 3, 3)))
    compare(partial(F.conv2d, padding=2, groups=2), draw((2, 2, 50, 41)), draw((2, 1, 5, 5)))
    compare(partial(F.conv1d, stride=2), draw((3, 2, 2000)), draw((7, 2, 3)), order=2, ulps=256)


@pytest.mark.parametrize("specials", [0, 300])
def test_pooling(specials):
    for seed in range(20):
        rng, draw, lengths, size, stride, padding, dilation = _options(seed)
        padding = tuple(np.minimum(padding, np.array(size) // 2).tolist())
        lengths = tuple([n + 3 for n in lengths])
        planes = 1 + 1100 // int(np.prod(lengths))
        image = draw(
            (2 * planes, *lengths) if seed % 2 else (2, planes, *lengths), specials=specials
        )
        options = {"kernel_size": size, "stride": stride, "ceil_mode": bool(rng.integers(2))}
        compare(partial(getattr(F, f"avg_pool{len(size)}d"), padding=padding, **options), image)
        options |= {"padding": padding} if seed % 3 else {"dilation": dilation}
        pool = partial(getattr(F, f"max_pool{len(size)}d"), **options)
        compare(pool, image.round())
        compare(lambda x, pool=pool: pool(x.round(), return_indices=True)[1], image, order=0)
