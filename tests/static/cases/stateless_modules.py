"""The types of the modules that have no parameters."""

from typing import TypeVar, assert_type

import tensorkit as tk
from tensorkit import Float16, Float32, Float64, Floating, Int64, Tensor, UInt8, nn
from tensorkit.nn import functional as F

R = TypeVar("R", bound=Floating)


def layers(h: Tensor[Float16], i: Tensor[Int64], generic: Tensor[R]) -> None:
    assert_type(nn.ReLU(inplace=True)(i), Tensor[Int64])
    assert_type(nn.GELU("tanh")(h), Tensor[Float16])
    assert_type(nn.Dropout2d(0.1)(generic), Tensor[R])
    assert_type(nn.ZeroPad2d(1)(i), Tensor[Int64])
    assert_type(nn.Upsample(scale_factor=2, mode="bilinear")(h), Tensor[Float16])
    assert_type(nn.AdaptiveAvgPool2d((1, None))(generic), Tensor[R])
    nn.GELU()(i)  # error
    nn.GELU("fast")  # error


def pooling(h: Tensor[Float16], x: Tensor[Float32], flag: bool) -> None:
    assert_type(nn.MaxPool2d(2)(h), Tensor[Float16])
    assert_type(nn.MaxPool2d(2, return_indices=True)(h), tuple[Tensor[Float16], Tensor[Int64]])
    assert_type(nn.AdaptiveMaxPool1d(2, True)(h), tuple[Tensor[Float16], Tensor[Int64]])
    either = nn.MaxPool1d(2, return_indices=flag)(h)
    assert_type(either, Tensor[Float16] | tuple[Tensor[Float16], Tensor[Int64]])
    net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout())
    assert_type(net(x), Tensor[Float32])
    pair = nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(2, return_indices=True))
    indices: Tensor[Int64] = pair(x)[1]
    print(indices)


def losses(h: Tensor[Float16], w: Tensor[Float64], i: Tensor[Int64], generic: Tensor[R]) -> None:
    assert_type(nn.MSELoss()(generic, generic), Tensor[R])
    assert_type(nn.L1Loss(reduction="sum")(h, i), Tensor[Float16])
    assert_type(nn.CrossEntropyLoss()(h, i), Tensor[Float16])
    assert_type(nn.CrossEntropyLoss()(h, h), Tensor[Float16])
    assert_type(nn.CrossEntropyLoss(w)(w, i), Tensor[Float64])
    assert_type(nn.CrossEntropyLoss(w)(w, w), Tensor[Float64])
    assert_type(nn.CrossEntropyLoss(w)(h, h), Tensor[Floating])
    assert_type(nn.BCEWithLogitsLoss(pos_weight=w)(w, h), Tensor[Float16])
    assert_type(nn.KLDivLoss(reduction="batchmean")(w, w), Tensor[Float64])
    assert_type(nn.CTCLoss()(w, i, i, [1]), Tensor[Float64])
    nn.NLLLoss()(h, h)  # error
    nn.BCELoss()(h, i)  # error
    nn.MSELoss(reduction="batchmean")  # error


def functions(pixels: Tensor[UInt8], generic: Tensor[R]) -> None:
    assert_type(F.interpolate(pixels, 8, mode="bicubic", antialias=True), Tensor[UInt8])
    assert_type(F.interpolate(generic, scale_factor=0.5, mode="area"), Tensor[R])
    assert_type(F.huber_loss(generic, pixels), Tensor[R])
    assert_type(F.gaussian_nll_loss(tk.ones(1), tk.ones(1), 0.5), Tensor[Float32])
    F.interpolate(pixels, 8, mode="area")  # error
