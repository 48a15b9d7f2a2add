"""The folder of an evaluation: its reports, and one file for each finished run."""

from pathlib import Path

from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.workflows.evaluation.options import REPORTS
from nloskit.workflows.evaluation.trial import Outcome, Trial
from nloskit.workflows.load import load
from nloskit.workflows.save import save

_RUNS = "nlos-runs"


class Store:
    """Finished runs, filed under the digests of their trials."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.runs = folder, folder / _RUNS
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: That is a file. Name a folder.")
        for name in () if self.runs.is_dir() else REPORTS:
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name}: That file is not from an evaluation, and would be lost. "
                    "Choose another folder."
                )

    def get(self, trial: Trial) -> Outcome | None:
        """Return the outcome of `trial`, if it is there and whole."""
        path = self._path(trial)
        try:
            picture = load(path) if path and path.exists() else None
        except InputError:
            return None
        if isinstance(picture, Reconstruction) and "scores" in picture.options:
            return Outcome(picture.options["scores"], picture)
        return None

    def put(self, trial: Trial, outcome: Outcome) -> None:
        """Keep an outcome. A failure is not kept, so that the next run tries again."""
        self.runs.mkdir(parents=True, exist_ok=True)
        if (path := self._path(trial)) and outcome.picture is not None:
            save(outcome.picture.replace(options={"scores": outcome.scores}), path)

    def _path(self, trial: Trial) -> Path | None:
        key = trial.key
        return self.runs / f"{key}.npz" if key else None
