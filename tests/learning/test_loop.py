import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from nloskit import InputError
from nloskit.io.atomic import replacing
from nloskit.learning import files, loop
from nloskit.learning.run import checkpoint_of
from nloskit.learning.task import Schedule, Task

pytest.importorskip("lightning")

SLOPES = torch.tensor([[2.0, -1.0]])


def draw(rank, step):
    x = torch.randn(8, 2, generator=torch.Generator().manual_seed(1000 * rank + step))
    return {"x": x, "y": x @ SLOPES.T}


def run(output, batches=draw, validation=None, name="line", **schedule):
    network = torch.nn.Linear(2, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    task = Task(
        network=network,
        draw=batches,
        losses=lambda network, batch: {"loss": (network(batch["x"]) - batch["y"]).square().mean()},
        validation=[validation or draw(8, 0)],
        test=[draw(9, 0)],
        description={"name": name},
    )
    schedule = Schedule(**{"steps": 60, "rate": 0.2, "precision": "32"} | schedule)
    cpu = torch.device("cpu")
    return loop.fit(task, schedule, output, device=cpu, replacing=replacing, command="fit a line")


def weights(path):
    return files.read(path, "model")[0]["weight"]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "line.safetensors"


@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_it_learns_and_leaves_only_the_model(output, precision):
    description = run(output, precision=precision)
    assert torch.allclose(weights(output), SLOPES, atol=0.05)
    assert files.read(output, "model")[1] == description
    assert description["command"] == "fit a line" and description["training"]["test"]["loss"] < 0.01
    assert list(output.parent.iterdir()) == [output]


def crash():
    raise MemoryError


@pytest.mark.parametrize(
    ("end", "error", "next_step"),
    [
        (crash, MemoryError, 24),  # The last checkpoint was at a validation.
        (lambda: signal.raise_signal(signal.SIGTERM), SystemExit, 28),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, 28),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(output, tmp_path, end, error, next_step):
    steps = []

    def fatal(rank, step):
        if step == 27:
            end()
        return draw(rank, step)

    with pytest.raises(error):
        run(output, fatal)
    with pytest.raises(InputError, match="differs in its name"):
        run(output, name="another")
    run(output, lambda rank, step: steps.append(step) or draw(rank, step))
    run(whole := tmp_path / "whole.safetensors")
    assert next_step <= steps[0] <= 28 and weights(output).equal(weights(whole))


def test_the_best_weights_are_kept_not_the_last(output):
    batch = draw(8, 0)
    run(output, validation=batch | {"y": batch["y"] / 2})
    assert weights(output).norm() < 0.8 * SLOPES.norm()


def test_the_time_budget_ends_a_run(output, monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    assert run(output, steps=500, minutes=0.5)["training"]["steps"] == 30


def test_divergence_is_reported_and_writes_no_model(output):
    with pytest.raises(InputError, match="diverged at step 0"):
        run(output, lambda rank, step: draw(rank, step) | {"y": torch.full((8, 1), torch.nan)})
    assert not output.exists() and checkpoint_of(output).exists()


def test_a_finished_model_is_never_replaced(output):
    output.write_text("precious")
    with pytest.raises(InputError, match="would be lost"):
        run(output)
    assert output.read_text() == "precious"


def test_without_lightning_it_says_what_to_install(output, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning.fabric", None)
    with pytest.raises(InputError, match=r"nloskit\[train\]"):
        run(output)


def test_foreign_damaged_and_newer_files_are_refused(output):
    torch.save({"weight": SLOPES}, output)
    with pytest.raises(InputError, match="not a model"):
        files.read(output, "model")
    for metadata, cause in (
        (None, "not a model"),
        ({"format": "nloskit-checkpoint", "version": "1"}, "not a model"),
        ({"format": "nloskit-model", "version": "1", "geometry": "{"}, "damaged"),
        ({"format": "nloskit-model", "version": "2"}, "newer"),
    ):
        save_file({"weight": SLOPES}, output, metadata)
        with pytest.raises(InputError, match=cause):
            files.read(output, "model")


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_equal_one_with_both_batches(output, tmp_path):
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, output]
    subprocess.run(command, env=os.environ | loopback, check=True, timeout=300)

    def both(rank, step):
        return {name: torch.cat([draw(k, step)[name] for k in (0, 1)]) for name in "xy"}

    run(single := tmp_path / "single.safetensors", both, steps=8)
    run(half := tmp_path / "half.safetensors", steps=8)
    assert torch.allclose(weights(output), weights(single), atol=1e-5)
    assert not torch.allclose(weights(output), weights(half), atol=1e-3)


if __name__ == "__main__":
    run(Path(sys.argv[1]), steps=8, processes=2)
