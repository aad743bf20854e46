"""The stand-in's GPUs and their streams."""

import threading

import numpy as np

DEVICE_COUNT = 2

_current = threading.local()


def current_device():
    return getattr(_current, "id", 0)


class Device:
    def __init__(self, device):
        self.id = device

    def __enter__(self):
        self._outer, _current.id = current_device(), self.id

    def __exit__(self, *error):
        _current.id = self._outer

    def use(self):
        _current.id = self.id

    compute_capability = "90"

    def synchronize(self):
        get_current_stream(self.id).synchronize()


class Stream:
    """Work is done at once, but a stream knows what a GPU might still be doing."""

    def __init__(self):
        self.device_id, self.is_busy, self.uploads = current_device(), False, []
        self.ptr = id(self)

    def __enter__(self):
        vars(_current)[f"stream{self.device_id}"] = self
        return self

    def __exit__(self, *error):
        del vars(_current)[f"stream{self.device_id}"]

    def land_uploads(self):
        while self.uploads:
            np.copyto(*self.uploads.pop(0))

    def synchronize(self):
        self.land_uploads()
        self.is_busy = False


DEFAULT_STREAMS = [Stream() for _ in range(DEVICE_COUNT)]


def get_current_stream(device_id=None):
    device = current_device() if device_id is None else device_id
    return getattr(_current, f"stream{device}", DEFAULT_STREAMS[device])
