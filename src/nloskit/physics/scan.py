"""Where and when a rig looks: all that the surfel renderer needs of a capture."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture


@dataclass(frozen=True, eq=False)
class Scan:
    """A flat list of laser and sensor pairs with their time axis. Index it to take some pairs."""

    #: ``(pairs, 13)``: laser spot, its wall normal, sensor spot, its wall normal, and the path in
    #: the hidden scene at which the first bin starts. One table makes a minibatch one look-up.
    table: Tensor
    bin_length: float
    n_bins: int
    is_confocal: bool

    @classmethod
    def of(cls, capture: Capture) -> "Scan":
        """Return the pairs of `capture` in the order of its `histograms`, allowing for `delay`."""
        layout = capture.layout
        laser_normal = capture.per_histogram("laser_normal")
        sensor_normal = capture.per_histogram("sensor_normal")
        if layout.is_confocal:
            laser_normal = sensor_normal = sensor_normal if laser_normal is None else laser_normal
        delay = capture.per_histogram("delay")
        start = torch.full((layout.n_pairs,), capture.start, dtype=torch.float64)
        columns = [
            layout.laser,
            _unit_normals(laser_normal, layout.n_pairs),
            layout.sensor,
            _unit_normals(sensor_normal, layout.n_pairs),
            (start if delay is None else start - delay)[:, None],
        ]
        return cls(torch.cat(columns, 1), capture.bin_length, capture.n_bins, layout.is_confocal)

    @property
    def laser(self) -> Tensor:
        return self.table[:, 0:3]

    @property
    def laser_normal(self) -> Tensor:
        return self.table[:, 3:6]

    @property
    def sensor(self) -> Tensor:
        return self.table[:, 6:9]

    @property
    def sensor_normal(self) -> Tensor:
        return self.table[:, 9:12]

    @property
    def start(self) -> Tensor:
        return self.table[:, 12]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: Tensor | slice) -> "Scan":
        return dataclasses.replace(self, table=self.table[index])

    def to(self, *args: Any, **kwargs: Any) -> "Scan":
        """Move or convert the table, like `torch.Tensor.to`."""
        return dataclasses.replace(self, table=self.table.to(*args, **kwargs))

    def padded(self, before: int, after: int) -> "Scan":
        """Return the scan with that many more bins at each end of its time axis."""
        table = self.table.clone()
        table[:, 12] -= before * self.bin_length
        return dataclasses.replace(self, table=table, n_bins=before + self.n_bins + after)


def _unit_normals(normals: Tensor | None, n_pairs: int) -> Tensor:
    if normals is None:
        return torch.tensor([0.0, 0.0, 1.0], dtype=torch.float64).expand(n_pairs, 3)
    return torch.nn.functional.normalize(normals, dim=-1)
