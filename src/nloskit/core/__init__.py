"""The records and checks that every layer shares. This file imports nothing."""

__version__ = "0.1.0"
