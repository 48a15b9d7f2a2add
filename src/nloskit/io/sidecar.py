"""Load options kept in a TOML file beside the data."""

import re
import tomllib
from pathlib import Path
from typing import Any

from nloskit.core.errors import InputError
from nloskit.core.options import check
from nloskit.io.options import BY_NAME, LOAD_OPTIONS

_COMMA_NUMBER = re.compile(
    r"""^([ \t]*([\w-]+)[ \t]*=[ \t]*)["']?(-?\d+),(\d+)["']?(?=[ \t]*(#.*)?$)""", re.MULTILINE
)


def find_sidecar(path: Path, *, shared: bool = True) -> Path | None:
    """Return ``scan.mat.toml``; failing that, if `shared`, ``scan.toml`` or ``nlos.toml``."""
    names = [f"{path.name}.toml"] + [f"{path.stem}.toml", "nlos.toml"] * shared
    return next((path.parent / name for name in names if (path.parent / name).is_file()), None)


def read_sidecar(path: Path) -> dict[str, Any]:
    """Return the checked options of a TOML file. File names in it are relative to it."""
    try:
        text = _COMMA_NUMBER.sub(
            _decimal_comma, path.read_text(encoding="utf-8-sig", errors="replace")
        )
        table = {_key(name): value for name, value in tomllib.loads(text).items()}
        options = [option for option in LOAD_OPTIONS if option.name != "settings"]
        values = check(options, table, "A settings file")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as TOML: {error}. Save it as UTF-8, with lines such as "
            'wall_size = 0.8 and axes = "xyt"; start a title with #.'
        ) from None
    return {name: path.parent / v if isinstance(v, Path) else v for name, v in values.items()}


def _key(name: str) -> str:
    return name.lower().replace("-", "_")


def _decimal_comma(match: re.Match[str]) -> str:
    start, name, whole, part = match.group(1, 2, 3, 4)
    option = BY_NAME.get(_key(name))
    if option is None or option.kind is not float:
        return match.group()
    could_be_two = 2 in option.counts and not (option.positive and 0 in (int(whole), int(part)))
    if could_be_two or (len(part) == 3 and int(whole)):
        other = f"[{whole}, {part}]" if could_be_two else whole + part
        raise InputError(f"{name} = {whole},{part} is ambiguous. Write {whole}.{part} or {other}.")
    return f"{start}{whole}.{part}"
