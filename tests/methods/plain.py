"""The direct methods in their plainest form: NumPy, float64, full padded FFTs and direct sums."""

import numpy as np
from scipy import ndimage, signal


def overlap(new, old):
    low, high = np.maximum.outer(new[:-1], old[:-1]), np.minimum.outer(new[1:], old[1:])
    return (high - low).clip(0) / np.diff(old)


class Cone:
    """Takes only sizes from the package's `LightCone`."""

    def __init__(self, cone):
        self.shape, self.padded, self.pitch = cone.shape, cone.padded, cone.pitch
        edges = (cone.start + np.arange(cone.shape[2] + 1) * cone.bin_length) / 2
        squared = np.linspace(edges[0] ** 2, edges[-1] ** 2, len(edges))
        self.r, self.dz = (edges[1:] + edges[:-1]) / 2, cone.bin_length / 2
        self.to_v, self.to_z = overlap(squared, edges**2), overlap(edges**2, squared)
        i, j = (np.fft.fftfreq(n, 1 / n) for n in self.padded[:2])
        i, j = i[:, None, None], j[None, :, None]
        self.dx, self.dy = i * self.pitch[0], j * self.pitch[1]
        planes = np.arange(self.padded[2])
        shift = (self.dx**2 + self.dy**2) / (squared[1] - squared[0])
        kernel = (1 - abs(planes - shift)).clip(0) * (planes < self.shape[2])
        kernel *= (abs(i) < self.shape[0]) & (abs(j) < self.shape[1])
        self.kernel = kernel / np.linalg.norm(kernel)

    def filter(self, cube, gain):
        spectrum = np.fft.fftn(cube @ self.to_v.T, self.padded, (0, 1, 2))
        return np.fft.ifftn(spectrum * gain)[tuple(slice(n) for n in self.shape)]


def lct(cube, c, falloff=4, snr=0.1):
    h = np.fft.fftn(c.kernel)
    return (c.filter(cube * c.r**falloff, h.conj() / (abs(h) ** 2 + 1 / snr)).real @ c.to_z.T).clip(
        0
    )


def dlct_vectors(cube, c, falloff=4, snr=0.1):
    depth = c.r.mean()
    hs = [np.fft.fftn(c.kernel * w) for w in (-c.dx / depth, -c.dy / depth, 1)]
    power = sum(abs(h) ** 2 for h in hs) + 1 / snr
    parts = [c.filter(cube * c.r ** (falloff + 1), h.conj() / power).real @ c.to_z.T for h in hs]
    return -np.stack([parts[0] * depth / c.r**2, parts[1] * depth / c.r**2, parts[2] / c.r], -1)


def dlct(cube, c):
    return (-dlct_vectors(cube, c)[..., 2]).clip(0)


def bp(cube, c, falloff=4):
    return (c.filter(cube * c.r**falloff, np.fft.fftn(c.kernel).conj()).real @ c.to_z.T).clip(0)


def fbp(cube, c, falloff=4):
    kernel = ndimage.gaussian_filter(c.kernel, (1, 1, 0), mode="wrap", truncate=3)
    volume = c.filter(cube * c.r**falloff, np.fft.fftn(kernel).conj()).real @ c.to_z.T
    smooth = ndimage.gaussian_filter1d(volume, 1, mode="nearest", truncate=3)
    return (-ndimage.laplace(smooth, mode="nearest")).clip(0)


def pulse(period, cycles=5):
    bins = np.arange(-round(cycles * period / 2), round(cycles * period / 2) + 1)
    window = np.exp(-0.5 * (bins / (0.15 * cycles * period)) ** 2)
    window /= window.sum()
    carrier = np.exp(2j * np.pi * bins / period)
    return window * (carrier - (window * carrier).sum())


def phasor(cube, c, wavelength, falloff=4, analytic=False):
    """The paper filters with a complex pulse; its real part and one half-spectrum also serve."""
    taps = pulse(wavelength / (2 * c.dz))
    waves = ndimage.convolve1d(cube * c.r ** (falloff - 2), taps, mode="constant")
    gain = np.fft.fftn(c.kernel).conj()
    if analytic:
        waves = waves.real
        gain *= np.fft.fft(signal.hilbert(signal.unit_impulse(c.padded[2]))).real
    return abs(c.filter(waves, gain)) @ c.to_z.T


def fk(cube, c, n_fft, falloff=4, exact=False):
    n, first = c.shape[2], c.r[0] / c.dz
    wave, middle = np.sqrt(cube.clip(0) * c.r ** (falloff - 2)), (n - 1) / 2
    kx, ky = (np.fft.fftfreq(c.padded[k], c.pitch[k]) * n_fft * c.dz for k in (0, 1))
    kz = np.arange(n_fft // 2 + 1)
    f = np.sqrt(kx[:, None, None] ** 2 + ky[:, None] ** 2 + kz**2)
    times = np.arange(n) - middle
    if exact:
        lateral = np.fft.fft2(wave, c.padded[:2], (0, 1))
        read = np.einsum(
            "xyt,xyft->xyf", lateral, np.exp(-2j * np.pi * f[..., None] * times / n_fft)
        )
    else:
        lateral = np.fft.fft2(wave / np.sinc(times / n_fft) ** 2, c.padded[:2], (0, 1))
        spectrum = lateral @ np.exp(-2j * np.pi * np.outer(times, kz) / n_fft)
        read = np.zeros_like(spectrum)
        for at in np.ndindex(f.shape[:2]):
            read[at] = np.interp(f[at], kz, spectrum[at])
    phase = np.exp(-2j * np.pi * (f * (first + middle) - kz * first) / n_fft)
    mapped = read * phase * kz / f.clip(1e-6) * (f < n_fft / 2)
    volume = np.fft.ifftn(mapped, (*c.padded[:2], n_fft), (0, 1, 2))
    return abs(volume[tuple(slice(k) for k in c.shape)]) ** 2


def legs(capture, solve):
    """Return the distances ``(pair, x, y, z)`` from the laser and the sensor spots."""
    voxels = np.stack(np.meshgrid(solve.x, solve.y, solve.z, indexing="ij"), -1)
    ends = capture.layout.laser.numpy(), capture.layout.sensor.numpy()
    return [np.linalg.norm(voxels - end[:, None, None, None], axis=-1) for end in ends]


def direct_sum(histograms, paths, lengths, weights=None):
    weights = np.ones(len(lengths)) if weights is None else weights
    rows = zip(histograms, lengths, weights, strict=True)
    return sum(w * np.interp(length, paths, h, 0, 0) for h, length, w in rows) / len(lengths)
