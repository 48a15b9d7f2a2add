"""What an entry of the registry says."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from nloskit.core.options import Option

if TYPE_CHECKING:
    from nloskit.core.capture import Capture


@dataclass(frozen=True)
class Needs:
    """The captures that a method accepts."""

    text: str
    test: Callable[["Capture"], bool]


ANY_SCAN = Needs("any scan", lambda capture: True)
GRID_SCAN = Needs(
    "a regular grid on a flat wall", lambda capture: capture.layout.midpoint_grid is not None
)


@dataclass(frozen=True, kw_only=True)
class Method:
    """One way from a capture to a reconstruction."""

    name: str
    summary: str
    paper: str
    target: str  #: ``"module:name"`` of what `kind` describes.
    options: tuple[Option, ...] = ()
    needs: Needs = ANY_SCAN
    #: ``direct``: a `Plan` class. ``fitted``: a function from `Counts` to `Fitted`. ``plain``: a
    #: function from a calibrated capture and its `Preparation` to a `Reconstruction`. Functions
    #: also take `progress` and the options as keywords.
    kind: Literal["direct", "fitted", "plain"] = "direct"
    #: False if it cannot run without an option, such as a trained model.
    standalone: bool = True

    @property
    def direct(self) -> bool:
        return self.kind == "direct"

    def load(self) -> Callable[..., Any]:
        return _load(self.target)


@dataclass(frozen=True, kw_only=True)
class Upsampler:
    """One way to predict a capture at other scan points."""

    name: str
    summary: str
    target: str  #: ``"module:function"``, called as ``function(capture, like, name, **options)``.
    #: Whether it takes `progress`, and the options of `reconstruct` for the method of its name.
    configurable: bool = False

    def load(self) -> Callable[..., Any]:
        return _load(self.target)


def _load(target: str) -> Callable[..., Any]:
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)
