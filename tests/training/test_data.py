"""Datasets, samplers and collation, in one process."""

import numpy as np
import pytest

import tensorkit as tk
from tensorkit.utils import data
from tensorkit.utils.data import DataLoader, TensorDataset


def test_each_kind_of_field_has_pytorchs_dtype():
    rows = [
        (np.full(2, i, np.int16), np.float32(i), i / 2, i, i > 0, {"name": str(i)}) for i in (0, 1)
    ]
    *tensors, names = next(iter(DataLoader(rows, batch_size=2)))
    assert [(x.dtype, x.tolist()) for x in tensors] == [
        (tk.int16, [[0, 0], [1, 1]]),
        (tk.float32, [0, 1]),
        (tk.float64, [0, 0.5]),
        (tk.int64, [0, 1]),
        (tk.bool, [False, True]),
    ]
    assert names == {"name": ["0", "1"]}


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([tk.ones(2), tk.ones(3)], r"one shape, got \(2,\) and \(3,\); give the loader a collate"),
        ([[1], [1, 2]], "one length, got 1 and 2"),
        ([None], "got NoneType"),
    ],
)
def test_items_that_make_no_batch_are_explained(items, message):
    with pytest.raises(tk.TensorkitError, match=message):
        data.default_collate(items)


def test_rows_taken_at_once_are_those_taken_one_by_one():
    source = tk.arange(24.0).view(3, 8).T.requires_grad_()
    dataset = data.Subset(TensorDataset(source, tk.arange(8)), [7, 0, -3, 0])
    (quick,) = DataLoader(dataset, 4)
    (slow,) = DataLoader(dataset, 4, collate_fn=lambda items: data.default_collate(items))
    assert repr(quick) == repr(slow) and quick[0].stride() == slow[0].stride()
    with pytest.raises(IndexError):
        list(DataLoader(dataset.dataset, sampler=[8]))


def test_a_dataset_can_fetch_a_whole_batch_and_a_subset_can_transform():
    class Batched(data.Dataset):
        def __getitem__(self, index):
            return index

        def __getitems__(self, indices):
            return [index + 10 * len(indices) for index in indices]

    class Negated(data.Subset):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    for kind, expected in (data.Subset, [23, 21]), (Negated, [-3, -1]):
        assert [x.tolist() for x in DataLoader(kind(Batched(), [3, 1]), 2)] == [expected]


@pytest.mark.parametrize("has_generator", [False, True])
def test_a_shuffle_is_new_on_each_pass_and_follows_the_seed(has_generator):
    def passes(seed):
        generator = tk.Generator().manual_seed(seed) if has_generator else None
        tk.manual_seed(tk.Generator().seed() if has_generator else seed)
        loader = DataLoader(range(20), 8, shuffle=True, generator=generator)
        return [tk.cat(list(loader)).tolist() for _ in range(2)]

    first, second = passes(0)
    assert first != second and sorted(first) == sorted(second) == list(range(20))
    assert passes(0) == [first, second] != passes(1)


def test_weights_set_the_chances():
    generator = tk.Generator().manual_seed(0)
    drawn = list(data.WeightedRandomSampler([1, 0, 3], 40_000, generator=generator))
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [0.25, 0, 0.75], atol=0.01)


def test_a_split_shares_no_item():
    parts = data.random_split(range(11), [0.3, 0.3, 0.4], tk.Generator().manual_seed(0))
    assert [len(part) for part in parts] == [4, 3, 4]
    items = [item for part in parts for item in part]
    assert items != sorted(items) == list(range(11))


def test_stop_iteration_from_a_dataset_does_not_end_the_pass():
    class Leaky(data.Dataset):
        def __getitem__(self, index):
            return next(iter([]))

    with pytest.raises(RuntimeError, match="got StopIteration from __getitem__"):
        list(DataLoader(Leaky(), sampler=[0]))


def test_batches_are_pinned_if_there_is_a_gpu(gpu):
    (batch,) = DataLoader([{"x": (tk.ones(2), "name")}], pin_memory=True)
    assert batch["x"][0].is_pinned() and list(batch["x"][1]) == ["name"]
