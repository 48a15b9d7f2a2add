import dataclasses
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch

import nloskit
from nloskit import InputError
from nloskit.core.options import check
from nloskit.io.atomic import replacing
from nloskit.learning import files
from nloskit.methods.learned import layers, losses
from nloskit.methods.learned.geometry import Geometry
from nloskit.methods.learned.layers import convolution
from nloskit.methods.learned.model import Model, build
from nloskit.methods.learned.presets import PRESETS
from nloskit.methods.learned.ssn import four_passes
from nloskit.methods.learned.usm import SparseConvolution
from nloskit.registry import learned
from nloskit.simulate import make_rig, simulate
from nloskit.workflows.training.options import GEOMETRY_OPTIONS

FIXTURES = Path(__file__).parents[1] / "learning" / "fixtures"
RIG = Geometry(points=(32,), wall_size=(2.0,), bins=128, bin_length=0.04, strides=(2, 4))
CENTER = torch.tensor([0.25, -0.15, 0.9])


def count(module):
    return sum(weights.numel() for weights in module.parameters())


def untrained(folder, method, geometry=RIG):
    """Before training, the small networks are their physics alone, which can be checked."""
    geometry = dataclasses.replace(geometry, strides=(4,)) if method == "ssn" else geometry
    architecture, path = PRESETS[method]["small"].architecture, folder / f"{method}.safetensors"
    description = {"method": method, "architecture": architecture, "training": {"steps": 0}}
    description["geometry"] = dataclasses.asdict(geometry)
    torch.manual_seed(0)
    network = build(method, geometry, architecture)
    if method == "usm":
        torch.nn.init.zeros_(network.volume.image.fine[-1].weight)
    files.write(path, "model", network.state_dict(), description, replacing)
    return path


def scan(points, scale=1.0, bins=200, **rig):
    like = make_rig(
        points=points, wall_size=1.9 * scale, bins=bins, bin_length=0.025 * scale, **rig
    )
    return simulate("disc", like, size=0.15 * scale, center=scale * CENTER, jitter_ps=100 * scale)


def test_paper_presets_have_the_published_sizes():
    usm = build("usm", RIG, PRESETS["usm"]["paper"].architecture)
    parts = usm.recovery, usm.volume.features, usm.volume.refinement, usm.volume.image, usm
    assert [count(part) for part in parts] == [58_953, 1_095, 27_676, 13_659, 115_042]
    preset = PRESETS["ssn"]["paper"]
    assert count(build("ssn", preset.geometry, preset.architecture)) == 2_967_841


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize("method", PRESETS)
def test_every_weight_gets_a_gradient(method, size):
    preset, torch_random = PRESETS[method][size], torch.Generator().manual_seed(0)
    geometry = Geometry(points=(8, 12), wall_size=(1, 1.5), bins=32, bin_length=0.1, strides=(4,))
    network = build(method, geometry, preset.architecture)
    zoom = getattr(network, "zoom", 1)
    shapes = {"sparse": (2, 3, 32), "dense": (8, 12, 32)}
    shapes |= dict.fromkeys(("image", "cover", "plane"), (8 * zoom, 12 * zoom))
    batch = {name: torch.rand(2, *shape, generator=torch_random) for name, shape in shapes.items()}
    terms = losses.losses(network, batch | {"stride": torch.tensor([4])}, preset.weights)
    terms["loss"].backward()
    assert all(term.requires_grad for term in terms.values())
    assert all(w.grad is not None and w.grad.isfinite().all() for w in network.parameters())


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 8), (5, 2), (9, 4), (17, 16)])
def test_the_compact_convolution_equals_one_over_the_zeros(size, stride):
    layer, sparse = SparseConvolution(2, 3, size), torch.rand(1, 2, 3, 4, 5)
    torch.nn.init.normal_(layer.dense.bias)
    plain = layer.dense(layers.zero_fill(sparse, stride))
    assert torch.allclose(layer(sparse, stride), plain, atol=1e-5)


def test_unfold_inverts_fold():
    values = torch.rand(2, 3, 4, 6, 8)
    assert layers.unfold(layers.fold(values, (2, 3, 4)), (2, 3, 4)).equal(values)


def test_four_passes_put_a_ramp_in_its_place():
    ramp = (torch.arange(48.0)[:, None] + 3 * torch.arange(48.0))[None, ..., None]
    dense = four_passes(
        lambda sparse: layers.Prediction(transients=layers.linear_fill(sparse, 4)),
        ramp[:, 4::8, 4::8],
    )
    assert torch.allclose(dense[:, 4:36, 4:36], ramp[:, 4:36, 4:36], atol=1e-3)


def test_losses_in_closed_form():
    ramp = torch.arange(5.0).expand(1, 2, 4, 4, 5)
    assert losses.total_variation(ramp) == pytest.approx(1 / 3)
    assert losses.local_similarity(ramp) < 1e-5 < losses.local_similarity(ramp.transpose(2, 4))
    scores, ones = torch.full((1, 1, 1, 6), -30.0), torch.ones(1, 2, 2)
    assert losses.depth_entropy(scores, 2 * ones, 0 * ones) < 1e-6
    scores[..., 2:4] = 30
    assert losses.depth_entropy(scores, 2.5 * ones, ones) == pytest.approx(0.693, abs=1e-3)


@pytest.mark.parametrize(("points", "scale"), [(16, 1.0), (16, 0.3), (8, 2.0), (21, 1.0)])
def test_a_capture_is_resampled_and_the_result_is_in_its_frame(tmp_path, points, scale):
    capture = scan(points, scale)
    capture = capture.replace(laser=capture.laser + 0.5, sensor=capture.sensor + 0.5)
    before = capture.transients.clone()
    result = nloskit.reconstruct(capture, "usm", model=untrained(tmp_path, "usm"), threshold=0.7)
    middle = [float(axis[result.mask.any(k)].mean()) for k, axis in ((1, result.x), (0, result.y))]
    found = torch.tensor([*middle, result.peak[2]])
    assert torch.allclose(found, scale * CENTER + 0.5, atol=0.035 * scale * max(1, 16 / points))
    assert capture.transients.equal(before)


@pytest.mark.parametrize(
    ("method", "held"), [("usm", None), ("ssn", None), ("ssn", "laser"), ("ssn", "sensor")]
)
def test_upsampling_keeps_places_times_and_units(tmp_path, method, held):
    dense = scan(32, **({"laser_spot": (0.2, 0.1)} if held else {}))
    if held == "sensor":
        dense = dense.replace(laser=dense.sensor, sensor=dense.laser)
    kept = (slice(2, None, 4),) * 2
    geometry = dataclasses.replace(
        RIG, bins=256, bin_length=0.02, scan="single" if held else RIG.scan
    )
    model = untrained(tmp_path, method, geometry)
    made = nloskit.upsample(dense.select(kept), dense, method, model=model)
    assert made.laser.equal(dense.laser) and made.transients.shape == dense.transients.shape
    error = (made.transients - dense.transients)[kept].norm() / dense.transients[kept].norm()
    assert error < 0.2


@pytest.mark.parametrize(("solver", "factor"), [(None, 4), ("fk", 8)])
def test_ssn_feeds_a_solver(tmp_path, solver, factor):
    model = untrained(tmp_path, "ssn")
    result = nloskit.reconstruct(scan(8), "ssn", model=model, solver=solver, factor=factor)
    assert len(result.x) == 8 * factor and result.options["solver"] == (solver or "lct")
    assert torch.allclose(torch.tensor(result.peak), CENTER, atol=0.15)


@pytest.mark.parametrize(
    ("method", "capture", "cause"),
    [
        ("usm", lambda: scan(10), "16 x 16, 8 x 8, not 10 x 10"),
        ("usm", lambda: scan(8).replace(start=4.0), "much of the light"),
        ("ssn", lambda: scan((8, 12)), "proportions"),
        ("ssn", lambda: scan(8, scan="single"), "--scan confocal"),
    ],
)
def test_a_refusal_gives_a_command_that_serves(tmp_path, method, capture, cause):
    capture = capture()
    with pytest.raises(InputError, match=cause) as refusal:
        nloskit.reconstruct(capture, method, model=untrained(tmp_path, method))
    words = shlex.split(str(refusal.value).splitlines()[-1])
    assert words[:3] == ["nlos", "train", method]
    given = {k[2:].replace("-", "_"): v for k, v in zip(words[3:-2:2], words[4::2], strict=False)}
    model = untrained(tmp_path, method, Geometry(**check(GEOMETRY_OPTIONS, given, method)))
    assert nloskit.reconstruct(capture, method, model=model).image.max() > 0


def test_a_model_is_needed_unless_one_ships(tmp_path, monkeypatch):
    monkeypatch.setattr(learned, "WEIGHTS", tmp_path)
    with pytest.raises(InputError, match="needs a trained model"):
        nloskit.reconstruct(scan(8), "unet")
    with pytest.raises(InputError, match="is for lfe, not unet"):
        nloskit.reconstruct(scan(8), "unet", model=FIXTURES / "lfe.safetensors")
    shutil.copy(FIXTURES / "unet.safetensors", tmp_path)
    monkeypatch.setitem(sys.modules, "lightning", None)
    assert nloskit.reconstruct(scan(8), "unet").options["model"] == str(
        tmp_path / "unet.safetensors"
    )


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("usm", [0.31529, 0.12595, 2.1795, 2.096, 0.131]),
        ("ssn", [0.29849]),
        ("lfe", [0.10641, 1.6032, 3.0976]),
        ("unet", [0.045284, 0.29273, 1.4112]),
    ],
)
def test_models_of_version_1_still_open_and_answer_the_same(method, expected):
    """Never remake these files: they stand for the models that users have saved."""
    model = Model.load(FIXTURES / f"{method}.safetensors", method)
    assert model.description["command"].startswith(f"nlos train {method}")
    sparse = torch.arange(4 * 4 * 64.0).view(1, 4, 4, 64).sin().relu()
    with torch.no_grad():
        made = [values for values in vars(model.network(sparse, 4)).values() if values is not None]
    assert [float(values.std()) for values in made] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(2, 2, 4), (4, 1, 8), (3, 4, 1)])
def test_mixed_precision_gradients_are_right_on_a_thin_volume(shape, stride):
    layer, values = convolution(48, 48, stride=stride), torch.randn(2, 48, *shape)
    (wanted,) = torch.autograd.grad(layer(values).square().sum(), layer.weight)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = layer(values)
    (found,) = torch.autograd.grad(mixed.float().square().sum(), layer.weight)
    assert (found - wanted).norm() < 0.05 * wanted.norm()
