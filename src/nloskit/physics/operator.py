"""Linear operators whose backward pass is their adjoint."""

from typing import Any

import torch
from torch import Tensor, nn


class LinearOperator(nn.Module):
    """A linear map over the trailing axes of a tensor, planned once.

    Subclasses write `_forward` and `_adjoint`. Autograd never looks inside them, so they may work
    in place and in blocks, and a backward pass stores nothing.
    """

    def forward(self, values: Tensor) -> Tensor:
        return _Apply.apply(values, self, False)

    def adjoint(self, values: Tensor) -> Tensor:
        return _Apply.apply(values, self, True)

    def _forward(self, values: Tensor) -> Tensor:
        raise NotImplementedError

    def _adjoint(self, values: Tensor) -> Tensor:
        raise NotImplementedError

    def keep(self, name: str, table: Tensor) -> None:
        """Store a table that moves with the module but stays out of its state."""
        # Complex tables are kept as real pairs: Module.to(float64) would discard a part.
        table = torch.view_as_real(table) if table.is_complex() else table
        self.register_buffer(name, table, persistent=False)


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, operator: LinearOperator, adjoint: bool) -> Tensor:
        ctx.operator, ctx.adjoint = operator, adjoint
        with torch.autocast(values.device.type, enabled=False):
            values = values.resolve_conj()
            result = operator._adjoint(values) if adjoint else operator._forward(values)
        return result.detach()  # Autograd would not let callers change a view in place.

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _Apply.apply(gradients[0], ctx.operator, not ctx.adjoint), None, None


def complex_table(table: Tensor, like: Tensor) -> Tensor:
    """Return a table stored by `LinearOperator.keep` as complex, to match the tensor `like`."""
    return torch.view_as_complex(table.to(like.device, like.dtype.to_real()))
