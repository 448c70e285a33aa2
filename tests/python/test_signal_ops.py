"""Fourier transforms and windows, against NumPy."""

import numpy as np
import pytest
from onnx import helper
from support import assert_close, check_op, make_model, op_model, run_tazza

import tazza


def run(op, inputs, **attrs):
    return run_tazza(*op_model(op, inputs, opset=29, **attrs))[0]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 12, 37, 41, 64, 105, 400, 514, 10007])
def test_dft_of_any_length(length):
    x = noise(2, 50, 3, 2)
    z, arguments = x[..., 0] + 1j * x[..., 1], [np.array(length), np.array(1)]
    for got, expected in [
        (run("DFT", [x, *arguments]), parts(np.fft.fft(z, length, 1))),
        (run("DFT", [x, *arguments], inverse=1), parts(np.fft.ifft(z, length, 1))),
        (run("DFT", [x[..., :1], *arguments], onesided=1), parts(np.fft.rfft(z.real, length, 1))),
        (
            run("DFT", [x, *arguments], onesided=1, inverse=1),
            np.fft.irfft(z, length, 1)[..., None],
        ),
    ]:
        assert_close(got, expected, 1e-13)


@pytest.mark.parametrize("bins", [2, 3, 6])
def test_inverse_real_dft_has_an_even_length_by_default(bins):
    x = noise(bins, 2)
    expected = np.fft.irfft(x[:, 0] + 1j * x[:, 1])[:, None]
    assert_close(run("DFT", [x], onesided=1, inverse=1), expected, 1e-13)


@pytest.mark.parametrize("is_complex", [False, True])
def test_stft(is_complex):
    x, window = noise(2, 70, 1 + is_complex), np.hanning(20)
    z = x[..., 0] + 1j * x[..., 1] if is_complex else x[..., 0]
    frames = np.lib.stride_tricks.sliding_window_view(z, 20, 1)[:, ::7]
    got = run("STFT", [x, np.array(7), window], onesided=0)
    assert_close(got, parts(np.fft.fft(frames * window)), 1e-13)
    if not is_complex:
        got = run("STFT", [z, np.array(7), None, np.array(20)])
        assert_close(got, parts(np.fft.rfft(frames)), 1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_negative_real_bin_has_the_phase_pi(dtype):
    """Even by the atan2 that PyTorch exports, which gives -pi where the imaginary part is 0."""
    x = (np.tile([-1, 1], 10) - 0.5).astype(dtype)[None, :, None]
    windowed = run("STFT", [x, np.array(5), np.ones(20, dtype)])[0, 0]  # on the tuned kernel
    for got in run("DFT", [x], onesided=1)[0], run("STFT", [x, np.array(5)])[0, 0], windowed:
        re, im = got[[0, 10]].T
        assert_close(re, np.array([-10, -20], dtype))
        assert np.all((im > 0) & (im < 1e-14))


@pytest.mark.parametrize("size", [0, 1, 2, 9])
@pytest.mark.parametrize(
    ("op", "window"),
    [("HannWindow", np.hanning), ("HammingWindow", np.hamming), ("BlackmanWindow", np.blackman)],
)
def test_windows(op, window, size):
    got = run(op, [np.array(size)], periodic=0, output_datatype=11)
    np.testing.assert_allclose(got, window(size), atol=1e-7)
    np.testing.assert_allclose(run(op, [np.array(size)]), window(size + 1)[:-1], atol=1e-7)


@pytest.mark.parametrize("case", [(80, 400, 16000, 0, 8000), (13, 511, 22050, 125, 7600)])
def test_mel_weight_matrix(case):
    edges = [np.array(edge, np.float32) for edge in case[3:]]
    check_op("MelWeightMatrix", [*map(np.array, case[:3]), *edges])


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [noise(4, 3)], "last axis of 1"),
        ("DFT", [noise(4, 1), np.array(0)], "length is 0"),
        ("DFT", [noise(4, 1), None, np.array(-1)], "not a signal"),
        ("STFT", [noise(1, 4, 1), np.array(0)], "frame_step is 0"),
        ("STFT", [noise(1, 4, 1), np.array(1), noise(5)], "shorter than a frame of 5"),
        ("STFT", [noise(1, 4, 1), np.array(1), noise(3), np.array(2)], "frame_length is 2"),
        ("HannWindow", [np.array(-1)], "negative size"),
        ("MelWeightMatrix", list(map(np.array, [4, 16, 100, 0.0, 900.0])), "half the sample rate"),
    ],
)
def test_refusals(op, inputs, message):
    with pytest.raises(tazza.Error, match=message):
        run(op, inputs)


def test_rounding_does_not_cancel_a_bin_of_a_level_signal():
    """A model that takes atan(imaginary / real) would turn it to NaN."""
    window = np.random.default_rng(0).normal(0, 3e-8, 20) + np.hanning(21)[:20]
    signal = np.linspace(0.06, 0.07, 50).repeat(20)[None, :, None]
    nodes = [helper.make_node("STFT", ["signal", "step", "window"], ["y"])]
    feeds = {"signal": signal.astype(np.float32)}
    constants = {"step": np.array(20), "window": window.astype(np.float32)}
    (y,) = run_tazza(make_model(nodes, feeds, ["y"], constants), feeds)
    expected = np.fft.rfft(signal.reshape(1, 50, 20) * constants["window"])
    assert np.abs(expected).min() > 0
    assert y.any(axis=-1).all()
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=3e-7)
