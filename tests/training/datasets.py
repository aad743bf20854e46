"""Datasets for the tests of workers. A spawned worker imports them, so they need no pytest."""

import os
import random
import signal
import time

import numpy as np

import tensorkit as tk
from tensorkit.utils import data


class Calls(data.Dataset):
    """Item 2 calls a function, and the others are their own indices."""

    def __init__(self, function=None, length=8):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function() if index == 2 else index


class Draws(data.Dataset):
    def __init__(self, counter=None):
        self.counter = counter

    def __len__(self):
        return 4

    def __getitem__(self, index):
        if self.counter is not None:
            with self.counter.get_lock():
                self.counter.value += 1
        return tk.rand((), dtype=tk.float64).item(), random.random(), np.random.rand()


class Shares(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(10 * worker.id, 10 * worker.id + worker.dataset.length))


def set_length(worker):
    data.get_worker_info().dataset.length = 1 + 4 * worker


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)
