import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from nloskit.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """Look up a public file. Without it, skip; or fail if NLOSKIT_DATA is set."""
    setting = os.environ.get("NLOSKIT_DATA")
    root = Path(setting or Path(__file__).parents[2] / "shared" / "data")

    def find(name):
        if not (root / name).exists():
            (pytest.fail if setting else pytest.skip)(f"{root / name} is missing")
        return root / name

    return find


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def nlos(capsys):
    """Run the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
