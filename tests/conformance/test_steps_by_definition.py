"""Steps of what ONNX Runtime lacks, gets wrong, or computes too roughly to be the right answer."""

import math

import numpy as np
import onnx.parser
import pytest

from harness import assert_same, convert, run
from native import node, typed, write
from steps import ints, normal


@pytest.fixture
def compute(tmp_path):
    """Runs a node of opset `version` at `opset`, with every operand as an input."""

    def results_of(op, version, opset, operands, outputs=1, **attributes):
        feeds = {f"x{i}": x for i, x in enumerate(operands) if x is not None}
        names = [None if x is None else f"x{i}" for i, x in enumerate(operands)]
        results = " ".join(f"y{i}" for i in range(outputs))
        inputs = [typed(name, x.dtype.name, *x.shape) for name, x in feeds.items()]
        source = write(tmp_path, inputs, [node(op, names, results, **attributes)], results, version)
        return run(convert(source, tmp_path / "model.onnx", opset), opset, list(feeds.values()))

    return results_of


@pytest.mark.parametrize(("op", "gates", "states"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
def test_batch_first(compute, op, gates, states):
    weights = [normal(2, gates * 3, 4), normal(2, gates * 3, 3), None, None]
    attributes = {"outputs": 1 + states, "hidden_size": 3, "direction": b"bidirectional"}
    x, initial = normal(5, 6, 4), [normal(5, 2, 3) for _ in range(states)]
    swapped = [operand.swapaxes(0, 1).copy() for operand in [x, *initial]]
    want = compute(op, 14, 14, [swapped[0], *weights, *swapped[1:]], **attributes)
    got = compute(op, 14, 7, [x, *weights, *initial], layout=1, **attributes)
    assert_same(got, [np.moveaxis(y, -2, 0) for y in want])


@pytest.mark.parametrize(("opset", "softcap"), [(9, 1.5), (23, 0.0)])
def test_a_short_mask_hides_the_last_keys(compute, opset, softcap):
    q, k, v, mask = (
        normal(2, 2, 3, 4),
        normal(2, 2, 5, 4),
        normal(2, 2, 5, 4),
        np.ones((3, 4), bool),
    )
    want = compute("Attention", 23, 23, [q, k[:, :, :4], v[:, :, :4]], softcap=softcap)
    assert_same(compute("Attention", 24, opset, [q, k, v, mask], softcap=softcap), want)


def test_a_mask_of_one_column_stays_broadcast(compute):
    operands = [normal(2, 2, 3, 4) for _ in range(3)]
    want = compute("Attention", 23, 23, operands)
    assert_same(compute("Attention", 23, 24, [*operands, normal(3, 1)]), want)


@pytest.mark.parametrize(
    ("op", "function", "start"),
    [
        ("Erf", math.erf, 0),
        ("Sinh", math.sinh, 0),
        ("Cosh", math.cosh, 0),
        ("Asinh", math.asinh, 0),
        ("Acosh", math.acosh, 1),
        ("Atanh", math.atanh, 0),
    ],
)
def test_accuracy(compute, op, function, start):
    x = (start + np.geomspace(1e-20, 0.9999 if op == "Atanh" else 89, 50000)).astype(np.float32)
    want = [function(number) for number in x.tolist()]
    np.testing.assert_allclose(compute(op, 9, 7, [x])[0], want, rtol=6e-7)


def test_erf_at_its_ends(compute):
    x = np.array([-np.inf, -3e38, 1e5, np.inf, np.nan], np.float32)
    assert_same(compute("Erf", 9, 7, [x]), [np.sign(x)])


def test_swish(compute):
    x = normal(9)
    assert_same(compute("Swish", 24, 7, [x], alpha=2.0), [x / (1 + np.exp(-2 * x))])


def test_bernoulli_of_certainties(compute):
    certain = normal(50) > 0
    assert_same(compute("Bernoulli", 15, 7, [certain.astype(np.float32)], dtype=9), [certain])


def test_inverse_of_a_one_sided_dft(compute):
    x = normal(2, 6, 2)
    want = np.fft.irfft(x[..., 0] + 1j * x[..., 1])[..., None].astype(np.float32)
    assert_same(compute("DFT", 20, 7, [x], inverse=1, onesided=1), [want])


def test_stft_of_complex_numbers(compute):
    x, window = normal(2, 14, 2), normal(6)
    frames = (x[..., 0] + 1j * x[..., 1])[:, ints(0, 4, 8)[:, None] + np.arange(6)]
    spectra = np.fft.fft(frames * window)
    want = np.stack([spectra.real, spectra.imag], -1).astype(np.float32)
    assert_same(compute("STFT", 17, 11, [x, np.array(4), window], onesided=0), [want])


@pytest.mark.parametrize("opset", [7, 14])
def test_batch_normalization_of_halves_with_float_parameters(compute, opset):
    x, parameters = normal(2, 3, 4).astype(np.float16), [np.abs(normal(3)) for _ in range(4)]
    scale, bias, mean, variance = (vector[:, None] for vector in parameters)
    want = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    assert_same(compute("BatchNormalization", 15, opset, [x, *parameters]), [want.astype(x.dtype)])


def test_avoided_prelu_of_opset_6_has_a_slope_for_each_channel(tmp_path):
    text = """<ir_version: 3, opset_import: ["": 6]>
        g (float[2, 3, 3] x, float[3] slope) => (float[2, 3, 3] y) { y = PRelu(x, slope) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "source.onnx")
    model = convert(tmp_path / "source.onnx", tmp_path / "model.onnx", 13, "--avoid-op", "PRelu")
    x, slope = normal(2, 3, 3), normal(3)
    assert_same(run(model, 13, [x, slope]), [np.where(x < 0, x * slope[:, None], x)])
