"""Records PyTorch's answers for `make test`: `python -m tests.oracle.record [name ...]`.

A name is an op or a kind of edge case. With none, it records all and removes stale files.
"""

import sys

from tests import answers
from tests.oracle.reference import NAMES, answers_to_record, ignore_pytorch_warnings


def main(names):
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no samples or edge cases are named {', '.join(sorted(unknown))}")
    ignore_pytorch_warnings()
    for name in names or NAMES:
        answers.save(name, answers_to_record(name))
    if not names:
        for stale in set(answers.FOLDER.iterdir()) - set(map(answers.file_of, NAMES)):
            stale.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
