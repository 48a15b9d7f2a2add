"""Capture to Reconstruction. The registry lists them."""
