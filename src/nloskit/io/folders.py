"""Captures that are published as several files in one folder."""

from pathlib import Path

from nloskit.core.errors import InputError

#: For each layout's histograms: the file that holds them, and the files that belong beside it.
_LAYOUTS = {
    "sub_Sig": ("sub_sig.mat", ("c_i.mat", "c_d.mat")),
    "counts": ("data*.mat", ("setup.mat", "peak1.mat", "peak2.mat")),
    "meas": ("meas*.mat", ("tof.mat", "calibration.mat")),
}


def main_file(path: Path) -> Path:
    """Return the file with the histograms, given their folder or any file of the set."""
    if not path.exists():
        raise InputError("There is no such file or folder.")
    is_folder = path.is_dir()
    for pattern, others in _LAYOUTS.values():
        if is_folder or path.name.lower() in others:
            files = _listing(path if is_folder else path.parent)
            found = [file for name, file in files.items() if Path(name).match(pattern)]
            if found and any(name in files for name in others):
                if len(found) > 1:
                    names = ", ".join(file.name for file in found)
                    raise InputError(f"The folder holds several captures ({names}). Name one.")
                return found[0]
    if is_folder:
        inside = ", ".join(file.name for file in list(_listing(path).values())[:6]) or "nothing"
        raise InputError(f"This folder is not one capture. Name one inside it; it holds {inside}.")
    return path


def companions(path: Path, variable: str | None = None) -> list[Path]:
    """Return the files beside `path` that go with its histograms `variable`, or with any."""
    wanted = [n for key, (_, names) in _LAYOUTS.items() if variable in (key, None) for n in names]
    return (
        [file for name, file in _listing(path.parent).items() if name in wanted] if wanted else []
    )


def _listing(folder: Path) -> dict[str, Path]:
    return {file.name.lower(): file for file in sorted(folder.iterdir())}
