"""`utils.data` against PyTorch's."""

import collections

import numpy as np
import pytest
import torch

import tensorkit as tk

Pair = collections.namedtuple("Pair", "first second")


def described(value):
    if isinstance(value, torch.Tensor | tk.Tensor):
        return str(value.dtype).partition(".")[2], tuple(value.shape), value.tolist()
    if isinstance(value, collections.abc.Mapping):
        return type(value), [(key, described(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [*map(described, value)]
    return type(value), repr(value)


def outcome(source, library):
    class Stream(library.utils.data.IterableDataset):
        def __iter__(self):
            worker = library.utils.data.get_worker_info()
            return iter(range(7) if worker is None else range(10 * worker.id, 3 + 14 * worker.id))

    scope = vars(library.utils.data) | vars(collections)
    try:
        return described(
            eval(source, scope | {"T": library, "np": np, "Pair": Pair, "Stream": Stream})
        )
    except Exception as error:
        return error


def check(source):
    ours, theirs = outcome(source, tk), outcome(source, torch)
    assert not isinstance(theirs, NameError | SyntaxError)
    if isinstance(theirs, Exception):
        assert isinstance(ours, type(theirs)) and isinstance(ours, tk.TensorkitError), theirs
    else:
        assert ours == theirs


ITEMS = [
    *("i", "i / 2", "i > 0", "[1, 0.5, True][i]", "[0.5, 1, 2][i]", "str(i)", "b'x'", "None", "1j"),
    *(
        "np.float32(i)",
        "np.float64(i)",
        "np.uint8(i)",
        "np.bool_(i)",
        "np.float16(i)",
        "np.str_(i)",
    ),
    *("np.full((2, 1), i, np.int16)", "np.array(i)", "np.array(['a'])", "np.array([None])"),
    *("np.ones(2, [np.int8, np.float32, np.int64][i])", "np.ones(i)", "[0] * i", "[]", "range(2)"),
    *("T.tensor(i)", "T.full((2,), i, dtype=T.bfloat16)", "T.ones(2, 3).T", "T.ones(i)"),
    *("(i, 'a', [i, (0.5,)])", "Pair(i, {'k': 'v'})", "{'x': np.ones(1), 'y': Pair(i, i)}"),
    *("OrderedDict(b=i, a=i)", "defaultdict(int, a=i)", "UserDict(a=i)", "deque([i, 1.0])", "{i}"),
]


@pytest.mark.parametrize("item", ITEMS)
def test_collation(item):
    check(f"default_collate([{item} for i in range(3)])")
    check(f"[default_convert({item}) for i in range(3)]")


ROWS = "TensorDataset(T.arange(14.0).view(2, 7).T, T.arange(7))"


@pytest.mark.parametrize("dataset", [ROWS, f"Subset({ROWS}, [6, 0, -2])", "range(7)", "Stream()"])
@pytest.mark.parametrize(
    "options",
    [
        *("", "3", "3, drop_last=True", "None", "2, sampler=[2, 0, 1]", "2, collate_fn=len"),
        *("batch_sampler=[[1, 2], [0]]", "2, num_workers=2", "2, num_workers=2, drop_last=True"),
        *("0", "True", "1.5", "None, drop_last=True", "2, True, [0]", "2, batch_sampler=[[0]]"),
        *("num_workers=-1", "timeout=-1", "prefetch_factor=2", "persistent_workers=True"),
        *("multiprocessing_context='fork'", "num_workers=1, multiprocessing_context='none'"),
        "num_workers=1, multiprocessing_context=3",
    ],
)
def test_loaders(dataset, options):
    options = options.replace("workers=2", "workers=2, multiprocessing_context='fork'")
    length = "0" if dataset == "Stream()" else "len(x)"
    check(f"(lambda x: [{length}, x.batch_size, *iter(x)])(DataLoader({dataset}, {options}))")


@pytest.mark.parametrize(
    "source",
    [
        "[len(x) for x in random_split(range(11), [0.3, 0.3, 0.4])]",
        "[len(x) for x in random_split(range(3), [0.1, 0.9, 0])]",
        "[len(x) for x in random_split(range(3), [1, 0])]",
        "sorted(i for x in random_split(range(9), [2, 7]) for i in x)",
        "random_split(range(9), [2, 6])",
        "random_split(range(9), [1.5, -0.5])",
        "[ConcatDataset([[], 'ab', [], 'c'])[i] for i in range(-3, 3)]",
        "list(ConcatDataset(['ab', 'c']))",
        "ConcatDataset(['ab'])[-3]",
        "ConcatDataset([])",
        "ConcatDataset([Stream()])",
        "[*iter(Stream() + Stream())]",
        f"({ROWS} + {ROWS})[8]",
        f"{ROWS}[1:3]",
        f"Subset({ROWS}, [4, 2, 1])[[0, 2]]",
        "TensorDataset(T.ones(2), T.ones(3))",
        "sorted(RandomSampler('abc', num_samples=6))",
        "len(list(RandomSampler('abc', True, 70)))",
        "RandomSampler([])",
        "RandomSampler('abc', replacement=1)",
        "sorted(WeightedRandomSampler(np.array([1, 0, 2]), 2, False))",
        "WeightedRandomSampler([[1]], 1)",
        "WeightedRandomSampler([1], 0)",
        "[len(BatchSampler(range(n), 3, drop)) for n in range(8) for drop in (True, False)]",
        "BatchSampler([], 1, 0)",
        "setattr(DataLoader([]), 'batch_size', 2)",
    ],
)
def test_datasets_and_samplers(source):
    check(source)


def test_our_loader_takes_pytorchs_datasets():
    rows = torch.utils.data.TensorDataset(torch.arange(6.0).view(3, 2), torch.arange(3))
    ours = list(tk.utils.data.DataLoader(rows, 2, num_workers=1, multiprocessing_context="fork"))
    assert isinstance(ours[0][0], tk.Tensor)
    assert described(ours) == described(list(torch.utils.data.DataLoader(rows, 2)))
