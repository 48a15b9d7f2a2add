"""The solvers against closed forms and SciPy, on small dense problems in float64."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import optimize
from scipy.sparse.linalg import lsqr

from nloskit import InputError
from nloskit.solvers import (
    Priors,
    Stacked,
    TotalVariation,
    conjugate_gradients,
    fista,
    mlem,
    primal_dual,
)
from nloskit.solvers.iteration import operator_norm

RANDOM = np.random.default_rng(0)
A = torch.from_numpy(RANDOM.random((30, 8)) ** 4)
TRUTH = torch.tensor([0, 0, 40, 40, 40, 10, 0, 0.0], dtype=torch.float64)
COUNTS = torch.from_numpy(RANDOM.poisson(A @ TRUTH + 2).astype(float))
TIGHT = {"iterations": 20_000, "tolerance": 1e-9}


@dataclass
class Matrix:
    entries: torch.Tensor
    shape: tuple = (-1,)

    def __call__(self, x):
        return self.entries @ x.flatten()

    def adjoint(self, y):
        return (self.entries.T @ y).view(self.shape)


def identity(n, shape=(-1,)):
    return Matrix(torch.eye(n, dtype=torch.float64), shape)


def variation(shape, weights):
    return TotalVariation(torch.ones(shape, dtype=torch.bool), weights)


def by_scipy(misfit, l1, tv):
    """Minimise over x >= 0, with a bound on each step as a further unknown."""
    steps = np.diff(np.eye(8), axis=0)
    limits = np.block([[steps, np.eye(7)], [-steps, np.eye(7)]])
    return optimize.minimize(
        lambda v: misfit(A.numpy() @ v[:8]) + l1 * v[:8].sum() + tv * v[8:].sum(),
        np.full(15, 20.0),
        method="SLSQP",
        jac="3-point",
        bounds=[(0, None)] * 15,
        constraints=optimize.LinearConstraint(limits, 0),
        options={"ftol": 1e-13, "maxiter": 1000},
    ).x[:8]


@pytest.mark.parametrize("damping", [0, 0.7])
@pytest.mark.parametrize("start", [None, TRUTH])
def test_conjugate_gradients_match_lsqr_in_as_many_steps_as_unknowns(damping, start):
    found = conjugate_gradients(Matrix(A), COUNTS, damping=damping, start=start, tolerance=1e-10)
    wanted = lsqr(A.numpy(), COUNTS.numpy(), damp=damping**0.5, atol=1e-14, btol=1e-14)[0]
    np.testing.assert_allclose(found.x, wanted, atol=1e-7)
    assert found.converged
    assert found.iterations <= 9


@pytest.mark.parametrize("solve", [fista, primal_dual])
class TestSquaredMisfit:
    def test_non_negativity_matches_nnls(self, solve):
        found = solve(Matrix(A), COUNTS - 8, Priors(non_negative=True), **TIGHT)
        wanted = optimize.nnls(A.numpy(), COUNTS.numpy() - 8)[0]
        assert (wanted == 0).any()
        np.testing.assert_allclose(found.x, wanted, atol=1e-5)

    def test_l1_is_a_soft_threshold(self, solve):
        data = torch.tensor([3, -2, 0.5, -0.1], dtype=torch.float64)
        found = solve(identity(4), data, Priors(l1=1.0), **TIGHT)
        np.testing.assert_allclose(found.x, [2, -1, 0, 0], atol=1e-6)

    def test_group_sparsity_shortens_vectors(self, solve):
        data = torch.tensor([[3, 0.3, -2], [4, 0.4, -5]], dtype=torch.float64)
        priors = Priors(group=1.0, non_negative=torch.tensor([[False], [True]]))
        found = solve(identity(6, (2, 3)), data.flatten(), priors, **TIGHT)
        np.testing.assert_allclose(found.x, [[2.4, 0, -1], [3.2, 0, 0]], atol=1e-6)

    def test_total_variation_lowers_a_step_by_its_weight_over_each_side(self, solve):
        step = torch.tensor([0, 0, 0, 0, 5, 5], dtype=torch.float64)[:, None].expand(6, 3)
        priors = Priors(tv=variation((6, 3), 2.0))
        found = solve(identity(18, (6, 3)), step.flatten(), priors, **TIGHT)
        np.testing.assert_allclose(found.x, np.where(step > 0, 5 - 2 / 2, 2 / 4), atol=1e-5)

    def test_priors_together_match_scipy(self, solve):
        priors = Priors(non_negative=True, l1=6.0, tv=variation(8, 9.0))
        wanted = by_scipy(lambda light: ((light - COUNTS.numpy()) ** 2).sum() / 2, 6, 9)
        np.testing.assert_allclose(solve(Matrix(A), COUNTS, priors, **TIGHT).x, wanted, atol=1e-3)


def poisson_primal_dual(*arguments, **options):
    return primal_dual(*arguments, noise="poisson", **options)


@pytest.mark.parametrize("solve", [mlem, poisson_primal_dual])
class TestPoisson:
    @pytest.mark.parametrize(("l1", "tv"), [(0, 0), (0.5, 0), (0.2, 0.4)])
    def test_matches_scipy(self, solve, l1, tv):
        priors = Priors(non_negative=True, l1=l1, tv=variation(8, tv))
        found = solve(Matrix(A), COUNTS, priors, background=2.0, **TIGHT)
        wanted = by_scipy(lambda light: (light - COUNTS.numpy() * np.log(light + 2)).sum(), l1, tv)
        np.testing.assert_allclose(found.x, wanted, atol=0.01)

    def test_group_sparsity_has_its_closed_form(self, solve):
        # With equal counts y in a pair, 1 - y / x + weight / sqrt(2) = 0.
        counts = torch.tensor([6, 9, 6, 9], dtype=torch.float64)
        found = solve(identity(4, (2, 2)), counts, Priors(group=2**0.5 / 2), **TIGHT)
        np.testing.assert_allclose(found.x, [[4, 6], [4, 6]], atol=1e-5)

    def test_negative_counts_are_refused(self, solve):
        with pytest.raises(InputError, match="background as an argument"):
            solve(Matrix(A), COUNTS - 100)


def test_plain_mlem_is_richardson_lucy_and_momentum_is_quicker():
    x = torch.ones(8, dtype=torch.float64)
    found = mlem(Matrix(A), COUNTS, start=x, accelerate=False, iterations=5, tolerance=0)
    for _ in range(5):
        x = x * (A.T @ (COUNTS / (A @ x))) / A.sum(0)
    torch.testing.assert_close(found.x, x)
    plain, quick = (mlem(Matrix(A), COUNTS, accelerate=on, **TIGHT) for on in (False, True))
    assert quick.iterations < plain.iterations / 2


def test_mlem_leaves_what_nothing_sees_empty():
    found = mlem(Matrix(A * (torch.arange(8) != 3)), COUNTS, Priors(tv=variation(8, 0.1)))
    assert found.x.isfinite().all()
    assert found.x[3] < 1e-4


@pytest.mark.parametrize("solve", [conjugate_gradients, fista, primal_dual, mlem])
class TestEverySolver:
    def test_progress_ends_at_one_however_it_stops(self, solve):
        capped, early, start = [], [], TRUTH + 1
        stopped = solve(Matrix(A), COUNTS, start=start, iterations=4, progress=capped.append)
        assert capped == [0.25, 0.5, 0.75, 1]
        assert (stopped.iterations, stopped.converged) == (4, False)
        assert start.equal(TRUTH + 1)
        met = solve(Matrix(A), COUNTS, iterations=5000, tolerance=1e-3, progress=early.append)
        assert met.converged
        assert len(early) == met.iterations < 5000
        assert early[-1] == 1

    def test_no_data_gives_nothing(self, solve):
        assert solve(Matrix(A), 0 * COUNTS).x.abs().max() < 1e-20

    def test_float32_at_any_scale_of_the_operator(self, solve):
        wanted = solve(Matrix(A), COUNTS).x
        for scale in (1e-4, 1e4):
            found = solve(Matrix(scale * A.float()), COUNTS.float()).x
            np.testing.assert_allclose(scale * found, wanted, atol=0.05)

    def test_bad_input_is_named(self, solve):
        with pytest.raises(InputError, match="at least 1 iteration"):
            solve(Matrix(A), COUNTS, iterations=0)
        with pytest.raises(InputError, match="NaN"):
            solve(Matrix(A), COUNTS * torch.nan)


def test_a_negative_weight_is_refused():
    with pytest.raises(InputError, match="l1 must be at least 0"):
        Priors(l1=-1.0)


def test_variation_on_a_mask_is_that_of_the_grid_with_zeros_elsewhere():
    mask = torch.from_numpy(RANDOM.random((5, 4, 6)) < 0.4)
    x = torch.from_numpy(RANDOM.normal(size=int(mask.sum())))
    grid = np.zeros(mask.shape)
    grid[mask] = x
    steps = [w * np.diff(grid, axis=k, append=grid.take([-1], k)) for k, w in enumerate((1, 2, 3))]
    tv = TotalVariation(mask, (1, 2, 3))
    assert float(tv.value(x)) == pytest.approx(np.linalg.norm(steps, axis=0).sum(), rel=1e-12)
    y = torch.from_numpy(RANDOM.normal(size=tv(x).shape))
    assert float((tv(x) * y).sum()) == pytest.approx(float(x @ tv.adjoint(y)), rel=1e-12)
    assert operator_norm(tv, x) ** 2 <= tv.norm_squared


def test_stacked_operators_are_the_stacked_matrix():
    stack = Stacked([Matrix(A), identity(8)], [COUNTS, TRUTH])
    whole, data = torch.cat([A, torch.eye(8)]), Stacked.join([COUNTS, TRUTH])
    torch.testing.assert_close(stack(TRUTH), whole @ TRUTH)
    torch.testing.assert_close(stack.adjoint(data), whole.T @ data)
    assert operator_norm(stack, TRUTH) == pytest.approx(np.linalg.norm(whole, 2), rel=1e-6)
