"""Scores on arrays, in floating point. `score` compares a whole result with its truth."""

from nloskit.metrics.cost import Cost, measure
from nloskit.metrics.images import best_gain, psnr, signal_snr, ssim, usm_protocol
from nloskit.metrics.results import black, score
from nloskit.metrics.surfaces import chamfer, depth_error, f_score, iou, normal_angle

__all__ = [
    "Cost",
    "best_gain",
    "black",
    "chamfer",
    "depth_error",
    "f_score",
    "iou",
    "measure",
    "normal_angle",
    "psnr",
    "score",
    "signal_snr",
    "ssim",
    "usm_protocol",
]
