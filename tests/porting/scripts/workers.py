"""Prints what `torch` is, and how it promotes, in a thread and in each kind of process."""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.multiprocessing as mp


def facts(_=None):
    return str((torch.ones(1) + torch.tensor(1.0, dtype=torch.float64)).dtype)


class Facts(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return facts()


def fail(rank):
    sys.exit(3)


if __name__ == "__main__":
    print(facts(), ThreadPoolExecutor().submit(facts).result())
    for method in ("fork", "forkserver"):
        with mp.get_context(method).Pool(1) as pool:
            print(*pool.map(facts, [0]))
    print(
        *torch.utils.data.DataLoader(Facts(), None, num_workers=1, multiprocessing_context="spawn")
    )
    try:
        mp.spawn(fail, start_method="fork")
    except RuntimeError as error:
        print(error)
