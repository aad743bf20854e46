"""`digits.py` with a shape bug. It runs without complaint, and mypy's plugin catches it."""

from typing import Annotated

from digits import centroids_of, load

from tensorkit import Float32, Int64, Tensor


def nearest(
    images: Annotated[Tensor[Float32], "n d"], centroids: Annotated[Tensor[Float32], "k d"]
) -> Annotated[Tensor[Int64], "n"]:
    # The bug: a column broadcasts against the labels, so each guess is compared with all of them.
    return (images[:, None] - centroids).square().sum(-1).argmin(1, keepdim=True)


def main() -> None:
    pixels, labels = load()
    images = pixels.float()
    correct = nearest(images[1::2], centroids_of(images[::2], labels[::2])) == labels[1::2]
    print(f"{correct.float().mean().item():.1%} of {len(correct)} held-out digits are right")


if __name__ == "__main__":
    main()
