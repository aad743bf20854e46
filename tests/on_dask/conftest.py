import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("dask") else ["test_*.py"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield
