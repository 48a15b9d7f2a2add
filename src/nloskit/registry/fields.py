"""Methods that fit a neural field."""

from nloskit.registry.entries import Method

METHODS: tuple[Method, ...] = ()
