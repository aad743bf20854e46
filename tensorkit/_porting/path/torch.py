"""What `import torch` finds under `python -m tensorkit run`."""

import sys as _sys
from importlib.machinery import PathFinder as _PathFinder
from importlib.util import module_from_spec as _module_from_spec
from pathlib import Path as _Path


def _install() -> None:
    # The command may have found tensorkit in the working directory, where a script does not look.
    spec = _PathFinder.find_spec("tensorkit", [str(_Path(__file__).parents[3])])
    if "tensorkit" not in _sys.modules and spec is not None and spec.loader is not None:
        _sys.modules["tensorkit"] = _module_from_spec(spec)
        spec.loader.exec_module(_sys.modules["tensorkit"])
    from tensorkit._porting.aliases import install

    install()


if __name__ == "torch":
    _install()
