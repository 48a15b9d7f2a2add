"""Methods that read geometry from the times of edges."""

from nloskit.registry.entries import Method

METHODS: tuple[Method, ...] = ()
