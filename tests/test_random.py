"""The distributions of the random ops, and their generators. Every test has a fixed seed."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import tensorkit as tk
from tests.outcomes import array_of
from tests.programs import output_of, run_program

# More than one stream's worth of elements.
N = 70_000
# A right distribution fails one seed in ten thousand.
LEVEL = 1e-4


@pytest.fixture(autouse=True)
def _seeded():
    tk.manual_seed(0)


def _draw(source):
    return array_of(run_program(tk, f"N = {N}; {source}")).ravel()


def _fits(counts, chances):
    return stats.chisquare(counts, np.multiply(chances, sum(counts))).pvalue > LEVEL


@pytest.mark.parametrize(
    ("source", "distribution"),
    [
        ("T.rand(N)", stats.uniform()),
        ("T.rand(N, dtype=T.float16)", stats.uniform()),
        ("T.rand(N, dtype=T.complex128).imag", stats.uniform()),
        ("T.rand_like(T.empty(N).double())", stats.uniform()),
        ("T.empty(N).uniform_(-2, 3)", stats.uniform(-2, 5)),
        ("T.empty(N).exponential_(4)", stats.expon(0, 0.25)),
        ("T.empty(N).log_normal_(1, 0.5)", stats.lognorm(0.5, 0, math.e)),
        ("T.empty(N).random_()", stats.uniform(0, 2**24)),
        ("T.empty(N).long().random_()", stats.uniform(0, 2.0**63)),
        ("T.empty(N).int().random_(-(2**30), None)", stats.uniform(-(2**30), 3 * 2**30)),
        ("T.empty(N).double().random_(10**6)", stats.uniform(0, 10**6)),
        ("T.randn(N)", stats.norm()),
        ("T.randn_like(T.empty(N).half())", stats.norm()),
        ("T.randn(N, dtype=T.complex64).imag", stats.norm(0, 0.5**0.5)),
        ("T.empty(N).normal_(3, 2)", stats.norm(3, 2)),
        ("T.empty(N).cfloat().normal_(3, 2).imag", stats.norm(3, 2**0.5)),
        ("T.normal(3, 2, (N,))", stats.norm(3, 2)),
        ("m = T.arange(N) % 7.0; T.normal(m, 2) - m", stats.norm(0, 2)),
        ("s = T.arange(N) % 7.0 + 1; (T.normal(3, s) - 3) / s", stats.norm()),
        ("T.normal(T.ones(N, 1), T.tensor([1, 4]))[:, 1]", stats.norm(1, 4)),
        ("T.poisson(T.full((N,), 1e20, dtype=T.float64))", stats.norm(1e20, 1e10)),
    ],
)
def test_continuous(source, distribution):
    assert stats.kstest(_draw(source).astype(float), distribution.cdf).pvalue > LEVEL


@pytest.mark.parametrize(
    ("source", "chances"),
    [
        ("T.randint(5, (N,))", [0.2] * 5),
        ("T.randint(-128, 128, (N,), dtype=T.int8).long() + 128", [1 / 256] * 256),
        ("T.randint_like(T.empty(N).bool(), 2)", [0.5, 0.5]),
        ("T.bernoulli(T.tensor([0.9, 0.25]).expand(N, 2))[:, 1]", [0.75, 0.25]),
        ("T.empty(N).bfloat16().bernoulli(0.001)", [0.999, 0.001]),
        ("T.empty(N).byte().bernoulli_()", [0.5, 0.5]),
        (
            "T.poisson(T.full((N,), 2.0)).clamp(max=2)",
            [math.exp(-2), 2 / math.e**2, 1 - 3 / math.e**2],
        ),
        ("T.multinomial(T.tensor([1.0, 2.0, 5.0]), N, True)", [1 / 8, 2 / 8, 5 / 8]),
        ("T.multinomial(T.tensor([1.0, 2.0, 5.0]).expand(N, 3), 1)", [1 / 8, 2 / 8, 5 / 8]),
        ("T.multinomial(T.full((2,), 1e308, dtype=T.float64), N, True)", [0.5, 0.5]),
    ],
)
def test_discrete(source, chances):
    assert _fits(np.bincount(_draw(source).astype(int)), chances)


def test_multinomial_without_replacement():
    weights = [0.5, 0.3, 0.2]
    rows = tk.multinomial(tk.tensor(weights).expand(N, 3), 2).numpy()
    pairs, counts = np.unique(rows @ [3, 1], return_counts=True)
    orders = list(permutations(range(3), 2))
    assert pairs.tolist() == [3 * a + b for a, b in orders]
    assert _fits(counts, [weights[a] * weights[b] / (1 - weights[a]) for a, b in orders])


def test_multinomial_avoids_weights_of_zero():
    weights = tk.tensor([[0.0, 1.0, 0.0, 1.0, 0.0], [1.0, 0.0, 0.0, 0.0, 1e-30]])
    assert [set(row) for row in weights.multinomial(500, True).tolist()] == [{1, 3}, {0}]
    assert [set(row) for row in weights.multinomial(2).tolist()] == [{1, 3}, {0, 4}]


def test_randperm():
    orders, counts = np.unique(
        [tk.randperm(3).tolist() for _ in range(600)], axis=0, return_counts=True
    )
    assert list(map(tuple, orders)) == list(permutations(range(3)))
    assert _fits(counts, [1 / 6] * 6)
    assert sorted(tk.randperm(2049, dtype=tk.float16).tolist()) == list(range(2049))


@pytest.mark.parametrize(
    ("source", "low", "high"),
    [
        ("T.rand(N, dtype=T.float16)", 0, 1),
        ("T.rand(N, dtype=T.bfloat16)", 0, 1),
        ("T.rand(N, dtype=T.complex32).cfloat().imag", 0, 1),
        ("T.empty(N).uniform_(2**24 - 2, 2**24)", 2**24 - 2, 2**24),
        ("T.empty(N).bfloat16().uniform_(-3, -1)", -3, -1),
        ("T.randint(-1023, 1024, (N,), dtype=T.bfloat16)", -1023, 1024),
        ("T.randint(2**63 - 2, 2**63 - 1, (9,))", 2**63 - 2, 2**63 - 1),
    ],
)
def test_rounding_stays_within_the_range(source, low, high):
    values = _draw(source)
    assert low <= values.min() and values.max() < high


def test_no_two_streams_overlap():
    draws = [tk.rand(2 * N, dtype=tk.float64) for _ in range(2)]
    draws.append(tk.rand(N, dtype=tk.float64, generator=tk.Generator().manual_seed(1)))
    assert len(np.unique(tk.cat(draws).numpy())) == 5 * N


def test_a_seed_gives_the_same_on_every_device_and_thread_count(device, set_threads):
    set_threads(1)
    expected = tk.randn(3 * N)
    set_threads(3)
    generator = tk.Generator(device.name).manual_seed(0)
    assert generator.device == tk.device(device.name)
    assert tk.equal(tk.randn(3 * N, generator=generator, device=device.name).cpu(), expected)


def test_states_copies_and_seeds():
    generator = tk.Generator().manual_seed(-1)
    tk.rand(1, generator=generator)
    twins = [copy.copy(generator), pickle.loads(pickle.dumps(generator))]
    twins.append(tk.Generator().set_state(generator.get_state()))
    expected = tk.rand(4, generator=generator)
    for twin in twins:
        assert twin.initial_seed() == 2**64 - 1
        assert tk.equal(tk.rand(4, generator=twin), expected)
    assert generator.seed() == generator.initial_seed() != generator.seed()


def test_an_unseeded_process_has_its_own_seed():
    program = "import tensorkit as tk; print(tk.rand(4).tolist())"
    assert output_of(program) != output_of(program)


def test_threads_share_out_one_sequence():
    def draw(_):
        return tuple(tk.rand(4).tolist())

    alone = set(map(draw, range(400)))
    tk.manual_seed(0)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(draw, range(400))) == alone


def test_like_keeps_the_layout():
    assert tk.rand_like(tk.ones(2, 3).T).stride() == (1, 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("T.rand(2, generator=0)", "^rand needs a tk.Generator for generator, got int$"),
        ("T.rand(2, out=T.ones(3))", "cannot write a result of shape"),
        ("T.rand(-1)", "not negative"),
        ("T.ones(1).expand(2).normal_()", "share memory"),
        ("T.randint(2, 2, (0,))", "low below high"),
        ("T.randint(2, 3)", "a tuple of ints for size"),
        ("T.randint(size=(1,))", "needs the argument high"),
        ("T.randint(257, (1,), dtype=T.uint8)", "cannot hold integers from 0 to 256 in uint8"),
        ("T.randint(257, 258, (1,), dtype=T.bfloat16)", "cannot hold"),
        ("T.randperm(2050, dtype=T.float16)", "cannot hold every integer"),
        ("T.ones(1).uniform_(2, 1)", "rising range"),
        ("T.ones(1).uniform_(0, inf)", "rising range"),
        ("T.ones(1).normal_(0, nan)", "std of at least 0, got nan"),
        ("T.normal(0, T.tensor([1.0, -1.0]))", "std of at least 0, got -1"),
        ("T.normal(0, 1)", "or else a size"),
        ("T.normal(T.ones(2), 1, (2,))", "only with two numbers"),
        ("T.normal(T.ones(2), T.ones(3))", "cannot broadcast"),
        ("T.bernoulli(T.tensor([0.5, nan]))", "probabilities from 0 to 1, got nan"),
        ("T.ones(1).bernoulli_(T.ones(2))", "cannot write a result of shape"),
        ("T.poisson(-T.ones(1))", "rates of at least 0"),
        ("T.multinomial(T.zeros(2), 1)", "one above 0"),
        ("T.multinomial(T.tensor([inf]), 1)", "finite weights"),
        ("T.multinomial(T.ones(2), 3)", "without replacement"),
        ("T.manual_seed(2**64)", "^manual_seed needs a seed from"),
        ("T.manual_seed('a')", "^manual_seed needs an int"),
        ("T.Generator().set_state(T.ones(3).byte())", "^set_state needs the 16 bytes"),
        ("T.Generator('tpu')", "^Generator knows"),
    ],
)
def test_a_refused_call_draws_nothing(source, message):
    default = tk.manual_seed(5)
    before = default.get_state()
    with pytest.raises(tk.TensorkitError, match=message):
        run_program(tk, source)
    assert tk.equal(default.get_state(), before)


@pytest.mark.parametrize("seed", [0, 2**63 + 12345])
@pytest.mark.parametrize("first", [0, 2000, 2**32 - 40, 2**64 - 40])
def test_a_busy_generator_draws_what_numpy_seeds(seed, first):
    generator = tk.Generator().set_state(tk.tensor(np.array([seed, first], "<u8").view(np.uint8)))
    for call in range(first, first + 90):
        words = np.array([seed, call % 2**64, 0], "<u8").view("<u4")
        expected = np.random.Generator(np.random.SFC64(words)).random(3, np.float32)
        assert tk.rand(3, generator=generator).tolist() == expected.tolist()


def test_a_repeated_draw_follows_its_generator_and_checks_its_parameters():
    chances = tk.full((40,), 0.5)
    drawn = [tk.bernoulli(chances, generator=tk.Generator().manual_seed(n % 2)) for n in range(12)]
    assert all(tk.equal(each, drawn[n % 2]) for n, each in enumerate(drawn))
    assert not tk.equal(drawn[0], drawn[1])
    generator = tk.Generator()
    chances[7] = 2
    with pytest.raises(ValueError, match="from 0 to 1, got 2"):
        tk.bernoulli(chances, generator=generator)
    assert tk.equal(generator.get_state(), tk.Generator().get_state())
