"""What is scored: a registered method with its options, or a user's function."""

import dataclasses
import importlib
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from nloskit import registry
from nloskit.core.errors import InputError
from nloskit.core.options import check
from nloskit.prepare.options import PREPARE_OPTIONS
from nloskit.workflows.evaluation.fingerprint import fingerprint
from nloskit.workflows.evaluation.names import distinct

Function = Callable[..., Any]
Methods = str | Function | Iterable[str | Function] | Mapping[str, str | Function]

_SWITCHES = {"true": True, "false": False}


@dataclass(frozen=True)
class Contestant:
    """One row of a table."""

    name: str
    target: str | Function  #: A method's name, ``module:function``, ``file.py:function`` or one.
    options: dict[str, Any] = field(default_factory=dict)
    key: str | None = None  #: Changes with what it computes; None if that cannot be known.

    @property
    def is_own(self) -> bool:
        """Whether it is the user's function, not a registered method."""
        return not isinstance(self.target, str) or ":" in self.target

    @property
    def entry(self) -> registry.Method | None:
        return None if self.is_own else registry.METHODS.get(str(self.target))

    def load(self) -> Function | None:
        """Import its code, and return it if it is the user's function."""
        if self.entry:
            self.entry.load()
        if not self.is_own:
            return None
        return _import(self.target, self.key) if isinstance(self.target, str) else self.target


def contestants(methods: Methods) -> list[Contestant]:
    """Return the checked contestants that `methods` names; see `evaluate` for its forms."""
    if isinstance(methods, Mapping):
        found = [dataclasses.replace(_one(m), name=str(name)) for name, m in methods.items()]
    else:
        given = [methods] if isinstance(methods, str) or callable(methods) else methods
        items = [item for method in given for item in _expand(method)]
        found = [_one(item) for k, item in enumerate(items) if item not in items[:k]]
    if not found:
        raise InputError("No method was named. Leave the list out to get the default ones.")
    names = distinct((item.name for item in found), reserved=("black", "truth"))
    return [dataclasses.replace(item, name=name) for item, name in zip(found, names, strict=True)]


def _expand(method: str | Function) -> list[str | Function]:
    if not isinstance(method, str) or "=" in method or Path(method.rpartition(":")[0]).is_file():
        return [method]
    names = [name.strip() for name in method.split(",")]
    ready = [name for name, entry in registry.METHODS.items() if entry.standalone]
    return [item for name in names for item in (ready if name == "all" else [name])]


def _one(method: str | Function) -> Contestant:
    if callable(method):
        # No key: it may read globals or weights that change between calls.
        return Contestant(getattr(method, "__name__", type(method).__name__), method)
    if not isinstance(method, str):
        raise TypeError(f"A method is a name or a function; got {type(method).__name__}.")
    if ":" in method:
        home, _, name = method.rpartition(":")
        key = fingerprint(Path(home), name) if home.endswith(".py") else _module_key(method)
        _import(method, key)
        return Contestant(name, method, key=key)
    name, *words = method.split() or [""]
    own = registry.all_options() if name == "auto" else registry.find(name).options
    pairs = [word.partition("=") for word in words]
    given = {key.replace("-", "_"): _SWITCHES.get(value, value) for key, _, value in pairs}
    options = check(own + PREPARE_OPTIONS, given, name)
    return Contestant(" ".join([name, *words]), name, options, fingerprint(name, options))


@cache
def _module_key(target: str) -> str:
    """Return a digest of a module as first imported, which is the code that will run."""
    homes = target.partition(":")[0], getattr(_import(target, None), "__module__", "")
    files = [getattr(sys.modules.get(home), "__file__", None) for home in homes]
    return fingerprint(target, [Path(file) for file in files if file])


@cache
def _import(target: str, version: str | None) -> Function:
    """Return the function that `target` names; another `version` reads a file anew."""
    home, _, name = target.rpartition(":")
    is_file = home.endswith(".py")
    if is_file and not Path(home).is_file():
        raise InputError(f"{home}: There is no such file.")
    folder = str(Path(home).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        found = runpy.run_path(home).get(name) if is_file else pkgutil.resolve_name(target)
    except (Exception, SystemExit) as error:
        raise InputError(f"{target}: Cannot import it. {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{target}: {home} has no function {name!r}. Check the name.")
    return found
