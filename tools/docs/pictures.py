"""SVG pictures. They take their colours from the style sheet, so they suit light and dark."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from benchmarks.report import PEERS, Row, peers_of, ratio
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.terms import LATTICE
from tools.docs.dtype_tables import colour_class

_BOX_WIDTH, _BOX_HEIGHT, _COLUMN, _ROW = 74, 26, 92, 40
# Dtypes that share a column with another leave the middle row.
_ROWS: dict[d.DType, int] = dict.fromkeys([d.uint8, d.float16, d.complex32, d.complex64], 0)
_ROWS |= dict.fromkeys([d.int8, d.bfloat16, d.float32, d.float64], 2)


def _svg(width: float, height: float, label: str, shapes: Sequence[str]) -> str:
    return (
        f'<div class="picture" data-search-exclude><svg viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="{escape(label)}">{"".join(shapes)}</svg></div>'
    )


def _depth(dtype: d.DType) -> int:
    return max((_depth(lower) + 1 for lower in LATTICE if dtype in LATTICE[lower]), default=0)


def lattice() -> str:
    places = {x: (1 + _depth(x) * _COLUMN, 1 + _ROWS.get(x, 1) * _ROW) for x in LATTICE}
    middle = _BOX_HEIGHT / 2
    shapes = [
        '<marker id="tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" '
        'orient="auto"><path d="M0 0L6 3L0 6z"/></marker>'
    ]
    for dtype, (x, y) in places.items():
        shapes += [
            f'<line x1="{x + _BOX_WIDTH}" y1="{y + middle}" x2="{to_x}" y2="{to_y + middle}" '
            'marker-end="url(#tip)"/>'
            for to_x, to_y in map(places.__getitem__, LATTICE[dtype])
        ]
        shapes.append(
            f'<rect class="{colour_class(dtype)}" x="{x}" y="{y}" width="{_BOX_WIDTH}" '
            f'height="{_BOX_HEIGHT}" rx="5"/><text x="{x + _BOX_WIDTH / 2}" y="{y + middle + 4}" '
            f'text-anchor="middle">{dtype._name}</text>'
        )
    width = max(x for x, _ in places.values()) + _BOX_WIDTH + 1
    return _svg(width, 2 * _ROW + _BOX_HEIGHT + 2, "The promotion lattice", shapes)


def _octave_label(octave: int) -> str:
    return f"{2**octave}" if octave >= 0 else f"1/{2**-octave}"


def ratio_chart(rows: Sequence[Row]) -> str:
    """Two bars for each case, on a log scale, growing left from 1 where tensorkit is faster."""
    peers = {peer: PEERS[peer] for peer in peers_of(rows)[:2]}
    octaves = [math.log2(ratio(row, x)) for row in rows for x in peers if x in row["seconds"]]
    low, high = math.floor(min(*octaves, -1) - 0.4), math.ceil(max(*octaves, 1) + 0.4)
    left, width, top, pitch = 140, 700, 44, 26
    bottom = top + pitch * len(rows)

    def place(octave: float) -> float:
        return round(left + (octave - low) / (high - low) * (width - left - 20), 1)

    shapes = [
        f'<rect class="peer{i}" x="{left + 200 * i}" y="2" width="10" height="10"/>'
        f'<text x="{left + 200 * i + 15}" y="11">our time over {name}\'s</text>'
        for i, name in enumerate(peers.values())
    ]
    for octave in range(low, high + 1):
        x, label = place(octave), _octave_label(octave)
        shapes.append(
            f'<line class="{"rule" if octave else ""}" x1="{x}" x2="{x}" y1="{top - 6}" '
            f'y2="{bottom}"/><text x="{x}" y="{top - 12}" text-anchor="middle">{label}</text>'
        )
    for number, row in enumerate(rows):
        y = top + number * pitch
        shapes.append(f'<text x="0" y="{y + 14}">{escape(row["case"])}</text>')
        for i, peer in enumerate(peers):
            if peer not in row["seconds"]:
                continue
            offset, value = 11 * i, ratio(row, peer)
            start, end = sorted([place(0), place(math.log2(value))])
            x, anchor = (start - 3, "end") if value < 1 else (end + 3, "start")
            shapes.append(
                f'<rect class="peer{i}" x="{start}" y="{y + offset}" width="{end - start:.1f}" '
                f'height="10"/><text class="small" x="{x:.1f}" y="{y + offset + 9}" '
                f'text-anchor="{anchor}">{value:.2f}</text>'
            )
    return _svg(width, bottom, f"Time ratios at {rows[0]['suite']}", shapes)


def every_op_chart(rows: Sequence[Row]) -> str:
    """A thin bar for each op, in order of ratio. Hovering over one names it."""
    ranked = sorted([(ratio(row, "torch"), row["case"]) for row in rows])
    low, high = (
        math.floor(math.log2(min(ranked[0][0], 0.5))),
        math.ceil(math.log2(max(ranked[-1][0], 2))),
    )
    left, width, top, pitch = 40, 700, 10, 26
    step = (width - left) / len(ranked)

    def place(octave: float) -> float:
        return round(top + (high - octave) * pitch, 1)

    shapes = []
    for octave in range(low, high + 1):
        y = place(octave)
        shapes.append(
            f'<line class="{"rule" if octave else ""}" x1="{left}" x2="{width}" y1="{y}" y2="{y}"/>'
            f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{_octave_label(octave)}</text>'
        )
    for number, (value, name) in enumerate(ranked):
        start, end = sorted([place(0), place(math.log2(value))])
        shapes.append(
            f'<rect class="peer{int(value > 1)}" x="{left + number * step:.2f}" y="{start}" '
            f'width="{step:.2f}" height="{max(end - start, 1):.1f}">'
            f"<title>{escape(name)}: {value:.2f}</title></rect>"
        )
    return _svg(width, place(low) + top, f"Time over PyTorch's: {rows[0]['suite']}", shapes)
