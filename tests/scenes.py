"""Captures of point scatterers, in closed form and without the package's own physics."""

import numpy as np

from nloskit import Capture


def wall(shape=(24, 20), size=(0.8, 0.7), center=(0.0, 0.0)):
    x, y = (c + np.linspace(-s / 2, s / 2, n) for n, s, c in zip(shape, size, center, strict=True))
    return np.stack([*np.meshgrid(x, y, indexing="ij"), np.zeros(shape)], -1)


def echoes(points, laser, sensor=None, *, n_bins=160, bin_length=0.012, start=0.0, delay=None):
    """Each point returns a Gaussian pulse, a bin wide, with 1/r^2 on each leg."""
    sensor = laser if sensor is None else sensor
    paths, total = start + (np.arange(n_bins) + 0.5) * bin_length, 0
    for point in np.atleast_2d(points):
        out, back = (np.linalg.norm(end - point, axis=-1, keepdims=True) for end in (laser, sensor))
        late = 0 if delay is None else delay[..., None]
        pulse = np.exp(-0.5 * ((paths - out - back - late) / bin_length) ** 2)
        total = total + np.where(pulse > 1e-9, pulse, 0) / (out * back) ** 2
    timing = {"bin_length": bin_length, "start": start, "delay": delay}
    return Capture(transients=total.astype("f4"), laser=laser, sensor=sensor, **timing)


def plate(center, size, *, tilt=0.0, step=0.01):
    """Points that cover a rectangle, turned by `tilt` radians about y."""
    u, v = np.meshgrid(*(np.arange(-s / 2, s / 2 + 1e-9, step) for s in size))
    return np.stack([u * np.cos(tilt), v, u * np.sin(tilt)], -1).reshape(-1, 3) + center


def counted(capture, photons, *, background=0.0, seed=0):
    rate = capture.transients.numpy().astype(float)
    rate = rate * photons / rate.sum(-1).mean() + background
    return capture.replace(transients=np.random.default_rng(seed).poisson(rate))


def relative_error(found, wanted):
    found, wanted = np.asarray(found), np.asarray(wanted)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
