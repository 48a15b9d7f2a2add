"""The one training loop, and model files. Nothing here knows any optics."""
