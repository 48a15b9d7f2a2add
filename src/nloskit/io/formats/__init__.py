"""One module per layout of a capture.

`recognise(container)` returns the name of the histograms if the file has that layout, and
`read(container, histograms, settings)` describes them as a `Draft`.
"""
