"""The outcome of an evaluation, and the files that tell it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from nloskit.io.atomic import replacing
from nloskit.view.sheet import Panel, write_sheet
from nloskit.workflows.evaluation import tables
from nloskit.workflows.evaluation.names import printable
from nloskit.workflows.evaluation.options import REPORTS, SCORES, check_scores
from nloskit.workflows.evaluation.tables import Row

_LABELS = ("scan", "photons", "method", "input")
_USM = tuple(name for name in SCORES if name.startswith("usm_"))
_ALL_OURS = tuple(name for name in SCORES if name not in _USM)
_BRIEF = ("f_score", "psnr_crop", "psnr_frame", "ssim_frame", "depth_mm", "seconds")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The scores of every run. Printing it shows their means."""

    rows: list[Row]  #: One for each scene, scan, photon level and method, as in the CSV.
    settings: dict[str, object] = field(default_factory=dict)
    panels: list[list[Panel]] = field(default_factory=list)  #: The picture grid, row by row.
    reused: int = 0  #: How many runs were found finished.

    def means(self) -> list[Row]:
        """Return the mean over the scenes of each scan, photon level and method.

        A failed run counts as a black image, so that no method gains by failing on hard scenes.
        """
        groups: dict[tuple[str, ...], list[tuple[Row, Row]]] = {}
        for row in self.rows:
            if row["method"] == "black":
                baseline = row
            groups.setdefault(tuple(row[name] for name in _LABELS), []).append((row, baseline))
        means = []
        for labels, pairs in groups.items():
            n_done = sum(not row["error"] for row, _ in pairs)
            scored = [black if row["error"] and n_done else row for row, black in pairs]
            means.append(
                dict(zip(_LABELS, labels, strict=True))
                | {"scenes": f"{n_done}/{len(pairs)}"}
                | {name: _mean([row[name] for row in scored]) for name in SCORES}
            )
        return means

    def table(self, scores: Sequence[str] | None = None) -> str:
        """Return `means` in Markdown, with the columns `scores`; by default the main ones."""
        return tables.markdown(self.means(), (*_LABELS, "scenes", *check_scores(scores or _BRIEF)))

    def failures(self) -> list[str]:
        """Return each reason for which a method gave no result, once."""
        counts = Counter((row["method"], row["error"]) for row in self.rows if row["error"])
        return [
            f"{method} failed in {n} run{'s' * (n > 1)}. {error}"
            for (method, error), n in counts.items()
        ]

    def write(self, folder: Path) -> None:
        """Write the CSV, the Markdown report and the picture grid."""
        scores, report, pictures = (folder / name for name in REPORTS)
        tables.write_csv(self.rows, scores)
        with replacing(report) as temporary:
            temporary.write_text(self._report(pictures.name), encoding="utf-8")
        with replacing(pictures) as temporary:
            write_sheet(self.panels, temporary)

    def _report(self, picture: str) -> str:
        def listed(lines: Sequence[str]) -> str:
            return "\n".join(f"- {tables.escape(line)}" for line in lines)

        failures = [f"Method {line}" for line in self.failures()]
        parts = [
            "# Evaluation",
            "Means over the scenes. A failed run counts as a black image; an empty cell is "
            "undefined. PSNR and SSIM are taken after the best single gain.",
            self.table(_ALL_OURS),
            "## USM's protocol",
            "Whole 128 x 128 frames, each scaled to its peak, against a noisy truth.",
            self.table(_USM),
            *(["## Failures", listed(failures)] if failures else []),
            "## Settings",
            listed([f"{name} = {_spelled(value)}" for name, value in self.settings.items()]),
            f"![Front views]({picture})",
        ]
        return "\n\n".join(parts) + "\n"

    def __repr__(self) -> str:
        return "\n".join([self.table(), *self.failures()])


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_spelled, value))
    return f"{value:.10g}" if isinstance(value, float) else printable(str(value))


def _mean(values: list[float]) -> float:
    return fmean([value for value in values if not math.isnan(value)] or [math.nan])
