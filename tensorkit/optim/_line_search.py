"""A line search for the strong Wolfe conditions: Nocedal and Wright's algorithms 3.5 and 3.6.

The constants and safeguards are PyTorch's, so that both libraries try the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorkit import Tensor

_DECREASE, _FLATNESS, _NARROWEST = 1e-4, 0.9, 1e-9


class Point(NamedTuple):
    """What is known after a step of some length along the line."""

    step: float
    loss: float
    grad: Tensor
    slope: float


def _cubic_minimum(one: Point, other: Point, least: float, most: float) -> float:
    """The minimum of the cubic that fits two points, within bounds, or else their middle."""
    a, b = (one, other) if one.step <= other.step else (other, one)
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        d2 = math.sqrt(d1 * d1 - a.slope * b.slope)
        step = b.step - (b.step - a.step) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        step = math.nan
    return (least + most) / 2 if math.isnan(step) else min(max(step, least), most)


def _by_loss(one: Point, other: Point) -> tuple[Point, Point]:
    return (other, one) if other.loss < one.loss else (one, other)


def strong_wolfe(
    evaluate: Callable[[float], Point], start: Point, step: float, scale: float, most_tries: int
) -> Point:
    """The best point found, from a first try at `step`. A step of 1 moves no more than `scale`."""

    def is_lower(point: Point) -> bool:  # Never if its loss is NaN.
        return point.loss <= start.loss + _DECREASE * point.step * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * start.slope

    # Go further until a minimum lies between the last two points.
    last, point, tries = start, evaluate(step), 0
    while True:
        if tries >= most_tries:
            return _by_loss(start, point)[0]
        if not is_lower(point) or (tries > 1 and point.loss >= last.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        least = point.step + 0.01 * (point.step - last.step)
        last, point = point, evaluate(_cubic_minimum(last, point, least, 10 * point.step))
        tries += 1

    low, high = _by_loss(last, point)
    was_near_an_end = False
    for _ in range(tries, most_tries):
        left, right = sorted((low.step, high.step))
        if (right - left) * scale < _NARROWEST:
            break
        step, margin = _cubic_minimum(low, high, left, right), 0.1 * (right - left)
        is_near_an_end = min(right - step, step - left) < margin
        if is_near_an_end and (was_near_an_end or not left < step < right):
            step = right - margin if right - step < step - left else left + margin
            is_near_an_end = False
        was_near_an_end = is_near_an_end
        point = evaluate(step)
        if not is_lower(point) or point.loss >= low.loss:
            low, high = _by_loss(low, point)
        elif is_flat(point):
            return point
        else:
            low, high = point, low if point.slope * (high.step - low.step) >= 0 else high
    return low
