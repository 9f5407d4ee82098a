"""Complex values, Fourier transforms, special functions and linear algebra."""

import math

import numpy as np
import pytest
import torch
from torch import fft, linalg, special

from harness import (
    arrays,
    as_module,
    assert_same,
    check,
    convert,
    export,
    op_types,
    refusal,
    run,
    seeded_normal,
)

OPSETS = (9, 13, 18, 23)
normal = seeded_normal()


def as_real(*tensors):
    return [torch.view_as_real(z.resolve_conj()) if z.is_complex() else z for z in tensors]


def moves(x, y):
    z = torch.complex(x, y)
    return as_real(
        z[1:, None, ::2],
        z[-1, -1].unsqueeze(0),
        z.t().reshape(-1),
        z.flip(-1).roll(1, 0),
        z.permute(-1, 0).flatten(),
        z.expand(2, -1, -1),
        *z.split([1, 3], -1),
        z[:, [2, 0]],
        torch.cat([z, x], -1),
        torch.stack([z, z], -1),
        torch.nn.functional.pad(z, (1, 2), value=3.0),
        z.sum(-1),
        z.mean(),
        torch.where(x > 0, z, 2),
        torch.ones_like(z),
        z.new_full((2,), 1 - 2j),
        x.to(torch.complex128),
        z.to(torch.float64),
        z.to(torch.bool),
        x.type_as(z),
        z.masked_fill(y > 0, 1j),
    )


def arithmetic(x, y):
    z, w = torch.complex(x, y), torch.polar(y.abs() + 1, x)
    return as_real(
        z + w,
        x - z,
        1 - z,
        z + 2j,
        -z,
        z * w,
        x * 1j,
        z * (2 - 1j),
        z / w,
        x / w,
        z / 2,
        z**2,
        w**-1.5,
        z.abs(),
        z.angle(),
        z.exp(),
        w.log(),
        w.sqrt(),
        z.conj() * w,
        z.conj().imag,
        z @ w.t(),
        z == w,
        torch.einsum("ij,kj,ij->ik", z, w, x.to(z.dtype)),
    )


def writes(x, y):
    z = torch.complex(x, y)
    z.imag[0] = 5
    z.real.mul_(2)
    z[1] *= 1j
    z.t()[2] = x[:, 0]
    pairs = torch.stack([x, y], -1)
    torch.view_as_complex(pairs)[:, 1::2] += z[:, ::2]
    return as_real(z, pairs)


def transforms(x, y):
    z = torch.complex(x, y)
    return as_real(
        fft.fft(x),
        fft.ifft(z, 7, 0),
        fft.rfft(x, 3, norm="forward"),
        fft.irfft(z),
        fft.hfft(z, 5),
        fft.ihfft(x, norm="ortho"),
        fft.fft2(z),
        fft.ifftn(x, (2, 8)),
        fft.irfft2(fft.rfft2(x) * 2, x.shape),
        fft.hfft2(z),
        fft.ihfftn(x),
        fft.fftshift(z),
        fft.ifftshift(x, 0),
    )


def solvers(x, y):
    a, b = x[:, :3] + 3 * torch.eye(3).flip(0), y
    positive = a @ a.mT
    factors, pivots = linalg.lu_factor(a)
    return (
        linalg.inv(a),
        linalg.solve(a, b),
        linalg.solve(a, b[:, 0]),
        linalg.solve(a, b.mT, left=False),
        linalg.det(a),
        *linalg.slogdet(a),
        positive.logdet(),
        *linalg.lu(x),
        *linalg.lu(x.mT),
        pivots,
        linalg.lu_solve(factors, pivots, b, adjoint=True),
        linalg.cholesky(positive, upper=True),
        torch.cholesky_solve(b, linalg.cholesky(positive)),
        linalg.matrix_power(a, -3),
        linalg.solve_triangular(positive, b, upper=True),
        linalg.matrix_exp(x[:, :3]),
    )


def gammas(x, y):
    return (
        x.lgamma(),
        x.digamma(),
        x.polygamma(2),
        special.zeta(y.abs() + 1.5, x.abs()),
        x.erfc(),
        special.ndtr(x),
    )


@pytest.mark.parametrize("decomposed", [False, True], ids=["default", "core"])
@pytest.mark.parametrize("function", [moves, arithmetic, writes, transforms, solvers, gammas])
def test_matches_torch(tmp_path, function, decomposed):
    args = normal(3, 4), normal(3, 4)
    program = torch.export.export(as_module(function), args)
    torch.export.save(program.run_decompositions() if decomposed else program, tmp_path / "m.pt2")
    for opset in OPSETS:
        model = convert(tmp_path / "m.pt2", tmp_path / "m.onnx", opset)
        assert_same(run(model, opset, arrays(args)), arrays(function(*args)))


def test_transforms_of_symbolic_length(tmp_path):
    def function(x):
        return as_real(fft.irfft2(fft.rfft2(x) * 1j, x.shape), fft.ifft(fft.fft(x, dim=0), 6))

    check(tmp_path, function, (normal(4, 9),), (normal(5, 12),), opsets=OPSETS, dynamic=[(0, 1)])


def test_long_transform_keeps_its_digits(tmp_path):
    check(
        tmp_path, lambda x: as_real(fft.rfft(x, norm="ortho")), (normal(2, 16000),), opsets=(17, 20)
    )


def test_spectrogram_and_its_inverse(tmp_path):
    def function(x, window):
        spectrum = torch.stft(x, 20, 6, 15, window, return_complex=True)
        full = torch.stft(
            x[0], 16, center=False, normalized=True, onesided=False, return_complex=True
        )
        return as_real(
            spectrum,
            full,
            torch.istft(spectrum * 1j, 20, 6, 15, window),
            torch.istft(full, 16, normalized=True, length=70, return_complex=True),
        )

    check(tmp_path, function, (normal(2, 61), torch.hann_window(15)), opsets=OPSETS)


def test_frequencies_and_windows(tmp_path):
    def function(x):
        return (
            x * fft.fftfreq(7, 0.5),
            x * fft.rfftfreq(12),
            x * torch.kaiser_window(7),
            x * torch.kaiser_window(7, False, 3.0),
        )

    check(tmp_path, function, (normal(7),), opsets=OPSETS)


class Rotary(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(16, 4), normal(16, 4)))

    def forward(self, x):
        z = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        turns = self.turns[: x.shape[1]].view(1, x.shape[1], 1, 4)
        return torch.view_as_real(z * turns).flatten(3).type_as(x)


class SpectralConvolution(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(normal(2, 3, 5, 2, 3, dtype=torch.complex64))

    def forward(self, x):
        spectrum = fft.rfft2(x)
        mixed = torch.zeros(x.shape[0], 5, *spectrum.shape[2:], dtype=torch.complex64)
        for rows, weight in zip((slice(2), slice(-2, None)), self.weights, strict=True):
            mixed[:, :, rows, :3] = torch.einsum(
                "bixy,ioxy->boxy", spectrum[:, :, rows, :3], weight
            )
        return fft.irfft2(mixed, s=x.shape[-2:])


def test_rotary_embedding(tmp_path):
    check(
        tmp_path,
        Rotary(),
        (normal(2, 5, 3, 8),),
        (normal(3, 9, 3, 8),),
        opsets=(11, 18),
        dynamic=[(0, 1)],
    )


def test_fourier_neural_operator(tmp_path):
    check(
        tmp_path,
        SpectralConvolution(),
        (normal(2, 3, 8, 10),),
        (normal(4, 3, 8, 10),),
        opsets=OPSETS,
        dynamic=[(0,)],
    )
    assert not any("Scatter" in op for op in op_types(tmp_path / "model18.onnx"))


def test_write_through_a_conjugate_is_refused(tmp_path):
    def function(x):
        z = torch.complex(x, x)
        z.conj().add_(1j)
        return z.imag

    assert "clone()" in refusal(export(tmp_path, function, (normal(3),)))


POSITIVE = np.concatenate([np.geomspace(1e-30, 1e-2, 15), np.geomspace(0.011, 80, 150), [0, 1, 2]])
SIGNED = np.concatenate([POSITIVE, -POSITIVE, [math.nan]])
UNIT = np.concatenate([np.geomspace(1e-30, 0.5, 60), 1 - np.geomspace(1e-7, 0.5, 60), [0, 1, 2]])
# Each has its points, and the size below which errors count as absolute, for the sake of its zeros.
FUNCTIONS = {
    "erfc": (SIGNED, 0),
    "erfcx": (np.append(SIGNED, [1e10, math.inf]), 0),
    "log_ndtr": (SIGNED, 0),
    "erfinv": (np.append(UNIT, -UNIT), 0),
    "ndtri": (UNIT, 0),
    "entr": (SIGNED, 0),
    "gammaln": (np.append(POSITIVE, [1e20, math.inf, -0.5, -3, -7.25]), 0),
    "digamma": (SIGNED, 1),
    "i0": (SIGNED, 0),
    "i0e": (np.append(SIGNED, 1e20), 0),
    "i1": (SIGNED, 0),
    "i1e": (SIGNED, 0),
    "modified_bessel_k0": (SIGNED, 0),
    "scaled_modified_bessel_k1": (SIGNED, 0),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-5), (torch.float64, 1e-12)])
def test_special_functions_keep_relative_accuracy(tmp_path, dtype, tolerance):
    def function(*points):
        return [getattr(special, name)(x) for name, x in zip(FUNCTIONS, points, strict=True)]

    args = tuple(torch.tensor(points, dtype=dtype) for points, _ in FUNCTIONS.values())
    model = convert(export(tmp_path, function, args), tmp_path / "m.onnx", 13)
    expected = arrays([y.to(dtype) for y in function(*(x.double() for x in args))])
    for name, got, want in zip(FUNCTIONS, run(model, 13, arrays(args)), expected, strict=True):
        floor = max(FUNCTIONS[name][1] * tolerance, 10 * torch.finfo(dtype).tiny)
        np.testing.assert_allclose(got, want, tolerance, floor, err_msg=name)


def test_waves_and_polynomials(tmp_path):
    def function(x, n):
        return (
            special.bessel_j0(x * 9),
            special.bessel_j1(x * 9),
            special.bessel_y0(x * 9),
            special.bessel_y1(x * 9),
            special.chebyshev_polynomial_t(x, n),
            special.shifted_chebyshev_polynomial_w(x, 3),
            special.hermite_polynomial_he(x, n),
            special.laguerre_polynomial_l(x, 12),
            special.legendre_polynomial_p(0.3, n),
        )

    check(tmp_path, function, (normal(30), torch.arange(-2.0, 13, 0.5)), opsets=(9, 18))


def test_solvers_of_symbolic_size(tmp_path):
    def function(a):
        return (
            linalg.inv(a @ a.mT + 1),
            linalg.cholesky(a @ a.mT),
            *linalg.lu(a),
            *linalg.slogdet(a @ a.mT),
        )

    check(
        tmp_path,
        function,
        (normal(2, 3, 20),),
        (normal(3, 11, 20),),
        opsets=OPSETS,
        dynamic=[(0, 1)],
        scaled=True,
    )


def test_singular_matrices_are_reported(tmp_path):
    def function(a):
        return (
            linalg.det(a),
            *linalg.slogdet(a),
            *linalg.lu_factor_ex(a),
            linalg.cholesky_ex(a).info,
        )

    singular = torch.tensor(
        [[[1.0, 2], [2, 4]], [[0, 0], [0, 1]], [[2, 1], [1, 2]], [[1, 4], [4, 1]]]
    )
    check(tmp_path, function, (singular,), opsets=(9, 18))


def test_blocked_decomposition_says_why(tmp_path):
    assert "no QR decomposition" in refusal(
        export(tmp_path, lambda a: linalg.qr(a).Q, (normal(3, 3),))
    )
