"""Finds which of its pointers a function may write through, from the text of its instructions."""

from __future__ import annotations

import re
from collections.abc import Sequence

# After a call, a comment that starts so lists the only pointers that it writes through.
WRITES = "; writes"
_NAME = re.compile(r"%\w+")
_DERIVES = re.compile(r"(%\w+) = (?:getelementptr|select) ")
# No pointer is ever made again from its number.
_READS = re.compile(
    r"%\w+ = (?:load|icmp|ptrtoint) |.*@llvm\.(?:masked\.load|masked\.gather|prefetch)"
)


def written_through(lines: Sequence[str], pointers: Sequence[str]) -> tuple[bool, ...]:
    """Any use that is not plainly a read counts as a write, such as keeping one in a variable."""
    sources = {name: 1 << place for place, name in enumerate(pointers) if name}
    written = 0
    for line in "\n".join(lines).split("\n"):
        if "ptr" not in line or _READS.match(line):
            continue
        used = 0
        for name in _NAME.findall(line.rpartition(WRITES)[2]):
            used |= sources.get(name, 0)
        if derived := _DERIVES.match(line):
            sources[derived[1]] = sources.get(derived[1], 0) | used
        else:
            written |= used
    return tuple([bool(written >> place & 1) for place in range(len(pointers))])
