"""Trained networks for thinly scanned grids. Their arrays are ``(batch, channel, x, y, t)``."""
