"""Trained networks."""

from nloskit.registry.entries import Method, Upsampler

METHODS: tuple[Method, ...] = ()
UPSAMPLERS: tuple[Upsampler, ...] = ()
