"""Neural fields that are volume-rendered into histograms: `neus` and `netf`."""
