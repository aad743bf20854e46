"""Classify scikit-learn's handwritten digits by their nearest centroid, strictly typed.

The data is the UCI "Optical Recognition of Handwritten Digits" set, by E. Alpaydin and C. Kaynak.
"""

from typing import Annotated, TypeVar

import numpy as np
from sklearn.datasets import load_digits

import tensorkit as tk
from tensorkit import Float32, Floating, Int64, Tensor, UInt8

F = TypeVar("F", bound=Floating)


def load() -> tuple[Annotated[Tensor[UInt8], "n 64"], Annotated[Tensor[Int64], "n"]]:
    images, labels = load_digits(return_X_y=True)
    return tk.from_numpy(np.asarray(images, np.uint8)), tk.from_numpy(np.asarray(labels, np.int64))


def standardise(
    images: Annotated[Tensor[F], "n d"], reference: Annotated[Tensor[F], "m d"]
) -> Annotated[Tensor[F], "n d"]:
    # Border pixels are almost always blank; the 1 keeps their noise from being magnified.
    return (images - reference.mean(0)) / (reference.std(0) + 1)


def centroids_of(
    images: Annotated[Tensor[F], "n d"], labels: Annotated[Tensor[Int64], "n"]
) -> Annotated[Tensor[F], "10 d"]:
    belongs = (labels[:, None] == tk.arange(10))[:, :, None]
    return (images[:, None] * belongs).sum(0) / belongs.sum(0)


def nearest(
    images: Annotated[Tensor[F], "n d"], centroids: Annotated[Tensor[F], "k d"]
) -> Annotated[Tensor[Int64], "n"]:
    return (images[:, None] - centroids).square().sum(-1).argmin(1)


def main() -> None:
    pixels, labels = load()
    brightness: Tensor[Float32] = pixels.float()
    images = standardise(brightness, reference=brightness[::2])
    centroids = centroids_of(images[::2], labels[::2])
    correct = nearest(images[1::2], centroids) == labels[1::2]
    print(f"{correct.float().mean().item():.1%} of {len(correct)} held-out digits are right")


if __name__ == "__main__":
    main()
