"""Datasets, the order in which their items are drawn, and loaders that make batches of them."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.utils.data._collate import default_collate, default_convert
from tensorkit.utils.data._worker import WorkerInfo, get_worker_info
from tensorkit.utils.data.dataloader import DataLoader
from tensorkit.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from tensorkit.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "WorkerInfo",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]

_explain_missing_names(__name__)
