"""Capture to Capture: align, gate, subtract the background, rebin and crop.

`nloskit.prepare.choice.choose` makes the choices. This file imports nothing, so that the
command line can list the options without torch.
"""
