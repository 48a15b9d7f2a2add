"""The state of a training run, and the two files that hold it."""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from nloskit.core.errors import InputError
from nloskit.learning import files
from nloskit.learning.task import Task


def checkpoint_of(output: Path) -> Path:
    return output.with_suffix(f".checkpoint{files.SUFFIX}")


def check_destination(output: Path) -> None:
    """Raise `InputError` unless a run can start, or resume, at `output` and destroy nothing."""
    if output.suffix != files.SUFFIX:
        raise InputError(f"{output}: End the model's name in {files.SUFFIX}.")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise InputError(f"{output}: {output.parent} is not a folder that you may write to.")
    if output.exists() and not checkpoint_of(output).exists():
        raise InputError(
            f"{output}: That exists, and would be lost. Choose another name; to train a finished "
            f"model further, add --from-model {output}."
        )


@dataclass
class Run:
    """Everything that the next step depends on."""

    task: Task
    optimizer: Optimizer
    output: Path
    replacing: files.Replacing
    command: str
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  #: Each validation.
    best: dict[str, Tensor] = field(default_factory=dict)  #: The weights that validated best.

    def note_validation(self, scores: dict[str, float]) -> bool:
        """Record the present weights' scores, and tell whether they are the best so far."""
        # Step 0 is only a yardstick: weights that were never trained must not reach a model file.
        lowest = min((row["loss"] for row in self.history if row["step"]), default=math.inf)
        self.history.append({"step": self.step, "seconds": round(self.seconds, 1), **scores})
        if better := self.step > 0 and scores["loss"] < lowest:
            self.best = {k: v.detach().clone() for k, v in self.task.network.state_dict().items()}
        return better

    def write_model(self, test: dict[str, float] | None = None) -> dict[str, Any]:
        """Write the best weights, and return the file's description."""
        training = {"steps": self.step, "seconds": round(self.seconds, 1)}
        description = self.task.description | {
            "command": self.command,
            "training": training | {"validation": self.history, "test": test},
        }
        files.write(self.output, "model", self.best, description, self.replacing)
        return description

    def write_checkpoint(self) -> None:
        groups = {"now": self.task.network.state_dict(), "best": self.best}
        groups |= {str(k): state for k, state in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{g}/{name}": v for g, group in groups.items() for name, v in group.items()}
        state = {name: getattr(self, name) for name in ("step", "seconds", "history")}
        description = {"task": self.task.description, "state": state}
        files.write(checkpoint_of(self.output), "checkpoint", tensors, description, self.replacing)

    def resume(self) -> None:
        """Take up the checkpoint, if there is one."""
        path = checkpoint_of(self.output)
        if not path.exists():
            return
        tensors, saved = files.read(path, "checkpoint")
        wanted = json.loads(json.dumps(self.task.description))
        if changed := [name for name, value in wanted.items() if saved["task"].get(name) != value]:
            raise InputError(
                f"{path}: This unfinished run differs in its {' and '.join(changed)}. Repeat its "
                "command to resume it, or choose another name for the model."
            )
        groups: dict[str, dict[str, Tensor]] = {}
        for key, values in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = values
        self.task.network.load_state_dict(groups.pop("now"))
        self.best = groups.pop("best", {})
        moments = {int(k): state for k, state in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        vars(self).update(saved["state"])
