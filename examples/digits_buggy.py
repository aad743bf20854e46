"""`digits.py` with a dtype bug. It runs without complaint, and mypy catches it."""

from typing import Annotated

from digits import centroids_of, load

from tensorkit import Float32, Int64, Tensor, UInt8


def nearest(
    pixels: Annotated[Tensor[UInt8], "n d"], centroids: Annotated[Tensor[UInt8], "k d"]
) -> Annotated[Tensor[Int64], "n"]:
    # The bug: uint8 wraps around, so 3 - 5 is 254 and 16 squared is 0.
    errors: Tensor[Float32] = (pixels[:, None] - centroids).square()
    return errors.sum(-1).argmin(1)


def main() -> None:
    pixels, labels = load()
    pixels = pixels * 15  # From 0..16 to the usual range of an 8-bit image.
    centroids = centroids_of(pixels[::2].float(), labels[::2]).round().byte()
    correct = nearest(pixels[1::2], centroids) == labels[1::2]
    print(f"{correct.float().mean().item():.1%} of {len(correct)} held-out digits are right")


if __name__ == "__main__":
    main()
