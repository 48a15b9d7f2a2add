"""Options that several methods share."""

from nloskit.core.options import Option

FALLOFF = Option(
    "falloff", float, "Power of range undone: 4 for diffuse, 2 for retroreflective.", minimum=0
)
SNR = Option("snr", float, "Wiener signal-to-noise ratio; lower is smoother.", positive=True)
SIGMA = Option("sigma", float, "Width of the Laplacian of Gaussian, in voxels.", minimum=0.5)
WAVELENGTH = Option("wavelength", float, "Virtual wavelength, in metres.", positive=True)
CYCLES = Option("cycles", float, "Length of the virtual pulse, in wavelengths.", minimum=2)
BOUNDS = Option(
    "bounds", float, "Box to reconstruct, in metres.", counts=(6,), metavar="X0,X1,Y0,Y1,Z0,Z1"
)
VOXELS = Option(
    "voxels", int, "Voxels along each axis.", counts=(1, 3), minimum=2, metavar="N[,N,N]"
)
THRESHOLD = Option(
    "threshold", float, "Share of the peak below which a pixel has no depth.", minimum=0
)

WEIGHT = Option("weight", float, "Strength of the priors; 1 is the automatic choice.", minimum=0)
ITERATIONS = Option("iterations", int, "Most steps of the solver.", minimum=1, metavar="N")
BUDGET = Option("budget", float, "Seconds that the fit may take.", positive=True, metavar="S")
