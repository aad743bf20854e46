"""What the layers and their utilities do, by plain loops. PyTorch's answers are in the oracle."""

import doctest
import inspect

import numpy as np
import pytest

import tensorkit as tk
from tensorkit import nn
from tensorkit.nn.utils import rnn

PUBLIC = {
    name: value
    for module in (nn, nn.init, nn.utils, rnn)
    for name, value in vars(module).items()
    if name[0] != "_" and callable(value) and value.__module__.startswith("tensorkit.nn")
}


@pytest.mark.parametrize("name", PUBLIC)
def test_example(name):
    tk.manual_seed(0)
    text, report = inspect.getdoc(PUBLIC[name]), []
    test = doctest.DocTestParser().get_doctest(text, {"tk": tk, "np": np}, name, None, 0)
    outcome = doctest.DocTestRunner().run(test, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


@pytest.mark.parametrize("cls", [nn.RNN, nn.GRU, nn.LSTM])
def test_packed_sequences_run_as_each_does_alone(cls):
    layer, rows = cls(2, 3, num_layers=2, bidirectional=True), [tk.randn(n, 2) for n in (2, 4, 1)]
    packed, state = layer(rnn.pack_sequence(rows, enforce_sorted=False))
    for number, output in enumerate(rnn.unpack_sequence(packed)):
        alone, last = layer(rows[number])
        assert tk.allclose(output, alone, atol=1e-6)
        whole, own = (tk.stack(x) if cls is nn.LSTM else x for x in (state, last))
        assert tk.allclose(whole[..., number, :], own, atol=1e-6)


def test_an_lstm_follows_its_equations():
    layer, x = nn.LSTM(2, 3), tk.randn(4, 2)
    (w, u, b, c), hidden, cell = layer.all_weights[0], tk.zeros(3), tk.zeros(3)
    for step, found in zip(x, layer(x)[0], strict=True):
        i, f, g, o = (w @ step + b + u @ hidden + c).chunk(4)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        assert tk.allclose(found, hidden, atol=1e-6)


def test_recurrent_dropout_is_between_layers_and_in_training():
    layer, x = nn.GRU(2, 3, num_layers=2, dropout=1.0), tk.randn(2, 4, 2)
    assert tk.equal(layer(x[0])[0], layer(x[1])[0]) and layer(x[0])[0].all()
    assert not tk.equal(layer.eval()(x[0])[0], layer(x[1])[0])


def test_is_causal_alone_hides_the_future():
    layer, x = nn.TransformerEncoderLayer(4, 2, 8).eval(), tk.randn(3, 4)
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    assert tk.allclose(layer(x, is_causal=True), layer(x, mask))
    assert tk.allclose(layer(x, is_causal=True)[:2], layer(x[:2], is_causal=True), atol=1e-6)


def test_copies_of_a_decoder_layer_keep_their_activation():
    layer = nn.TransformerDecoderLayer(4, 2, 8, activation=nn.GELU()).eval()
    x = tk.randn(3, 4)
    assert tk.equal(nn.TransformerDecoder(layer, 1)(x, x), layer(x, x))


def test_batch_norm_counts_only_the_batches_that_it_takes():
    layer = nn.BatchNorm1d(1, momentum=None)
    layer(tk.tensor([[0.0], [2.0]]))
    with pytest.raises(ValueError, match="several values"):
        layer(tk.ones(1, 1))
    layer(tk.tensor([[4.0], [6.0]]))
    assert (layer.running_mean.item(), layer.num_batches_tracked.item()) == (3, 2)


def test_half_precision_gradients_clip_past_their_range():
    weight = nn.Parameter(tk.ones(4).half())
    weight.grad = tk.full((4,), 60000.0).half()
    nn.utils.clip_grad_norm_(weight, 1.0)
    assert weight.grad.tolist() == [0.5] * 4


def test_a_norm_that_is_not_finite_can_be_an_error():
    weight = nn.Parameter(tk.ones(2))
    weight.grad = tk.tensor([1.0, tk.inf])
    with pytest.raises(RuntimeError, match="not finite"):
        nn.utils.clip_grad_norm_([weight], 1.0, error_if_nonfinite=True)
    assert weight.grad[0] == 1


def test_parameters_as_a_vector():
    layer, vector = nn.Linear(2, 2), tk.arange(6.0)
    nn.utils.vector_to_parameters(vector, layer.parameters())
    assert tk.equal(nn.utils.parameters_to_vector(layer.parameters()), vector)
    assert layer.weight.data_ptr() != vector.data_ptr()


def test_a_truncated_normal_far_in_its_tail():
    with pytest.warns(UserWarning, match="two standard deviations"):
        draws = nn.init.trunc_normal_(tk.empty(500), a=10, b=11)
    assert draws.min() >= 10 and 10.07 < draws.mean() < 10.13


X = tk.ones(3, 2, 4)


@pytest.mark.parametrize(
    ("misuse", "text"),
    [
        (lambda: nn.Conv2d(3, 4, 1, groups=2), "cannot split 3 and 4 channels into 2 groups"),
        (lambda: nn.Conv1d(1, 1, 3, 2, "same"), "needs a stride of 1"),
        (lambda: nn.ConvTranspose1d(2, 1, 3, 2)(X, [12]), r"from \[9\] to \[10\]"),
        (lambda: nn.BatchNorm2d(2)(X), "needs an input of 4 dimensions"),
        (lambda: nn.LSTM(4, 5)(X, tk.ones(2, 1, 2, 5)), "needs a pair of tensors"),
        (lambda: nn.GRU(4, 5)(X, tk.ones(1, 3, 5)), r"shape \(1, 2, 5\), got"),
        (lambda: nn.GRU(4, 5)(X[:0]), "at least one step"),
        (lambda: nn.MultiheadAttention(4, 3), "among 3 heads"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X[:, :1], X[:, :1]), "one batch size"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X, X, X[..., 0]), r"of shape \(2, 3\)"),
        (lambda: rnn.pack_padded_sequence(X, [1, 2]), "longest first"),
        (lambda: rnn.pack_padded_sequence(X, [4, 2]), "lengths from 1 to 3"),
        (lambda: rnn.pad_sequence([X, X[0]]), "differ only in their first dimension"),
        (lambda: nn.utils.vector_to_parameters(X, nn.Linear(1, 1).parameters()), "2 elements"),
    ],
)
def test_bad_input_is_named(misuse, text):
    with pytest.raises(tk.TensorkitError, match=text):
        misuse()


def test_an_encoder_treats_padding_alike_in_evaluation():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True), 1)
    x, padding = tk.randn(1, 3, 4), tk.tensor([[False, False, True]])
    trained = encoder(x, src_key_padding_mask=padding)
    with tk.no_grad():
        assert tk.allclose(encoder.eval()(x, src_key_padding_mask=padding), trained, atol=1e-6)


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_norm_of_a_weight_trains_and_comes_off(name):
    add, remove = getattr(nn.utils, name), getattr(nn.utils, f"remove_{name}")
    tk.manual_seed(0)
    layer, x = add(nn.Linear(3, 2, bias=False)), tk.eye(3)
    with pytest.raises(ValueError, match="a norm already"):
        add(layer)
    sum(layer(x).sum() for _ in range(30)).backward()
    assert all(p.grad.any() for p in layer.parameters())
    weight = layer.eval()(x).T
    if name == "weight_norm":
        assert tk.allclose(weight.norm(dim=1), layer.weight_g[:, 0])
    else:
        assert np.linalg.norm(weight.detach().numpy(), 2) == pytest.approx(1, 1e-4)
    assert tk.allclose(remove(layer)(x).T, weight) and list(layer.state_dict()) == ["weight"]
    with pytest.raises(ValueError, match="no such norm"):
        remove(layer)


def test_an_lstm_agrees_with_its_cell_under_every_transform():
    tk.manual_seed(0)
    lstm, cell = nn.LSTM(2, 3, dtype=tk.float64), nn.LSTMCell(2, 3, dtype=tk.float64)
    cell.load_state_dict({key[:-3]: value for key, value in lstm.state_dict().items()})

    def whole(x):
        output, (_, last) = lstm(x)
        return (output * last).sum()

    def by_steps(x):
        states = [None]
        for row in x:
            states.append(cell(row, states[-1]))
        return sum((hidden * states[-1][1]).sum() for hidden, _ in states[1:])

    x, func = tk.randn(4, 1, 2, dtype=tk.float64), tk.func
    for transform in (
        func.hessian,
        func.jacfwd,
        lambda f: func.jacrev(func.grad(f)),
        lambda f: func.grad(tk.compile(f)),
        lambda f: lambda x: tk.vmap(func.grad(f))(tk.stack([x, -x])),
    ):
        assert tk.allclose(transform(whole)(x), transform(by_steps)(x))
