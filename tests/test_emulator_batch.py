"""A batch of points gives what each gives alone."""

import numpy as np
import pytest
from cobaya.model import get_model
from skies import COSMOLOGY

from cobaya_smica.cosmology.domain import CORE, SHELL, WIDE, Box
from cobaya_smica.cosmology.emulator import TrainedEmulator

EMULATOR = "cobaya_smica.Emulator"


@pytest.mark.parametrize(
    ("angle", "keys", "lmax"),
    [("cosmomc_theta", ["tt"], 900), ("H0", ["tt"], 900), ("H0", ["tt", "te", "ee", "bb"], 2000)],
)
def test_a_batch_is_its_points(angle, keys, lmax):
    rng = np.random.default_rng(0)
    boxes = [Box.of(ranges) for ranges in (CORE, SHELL, WIDE) for _ in range(12)]
    points = [box.point(rng.uniform(-1, 1, 6)) for box in boxes]
    values = {name: np.array([point[name] for point in points]) for name in COSMOLOGY}
    if angle == "H0":
        del values["cosmomc_theta"]
        found = map(TrainedEmulator.load(), points)
        values["H0"] = np.array([one.derived["H0"] if one else 70.0 for one in found])
    if len(keys) > 1:
        values |= {"r": rng.uniform(-0.15, 0.5, len(points)), "Alens": 1.2}
    values["omch2"][:3], values["ns"][3] = (5, -1, np.nan), np.inf
    params = {name: {"prior": [-9, 999]} for name in values} | dict.fromkeys(["sigma8", "omegam"])
    model = get_model({"likelihood": {"one": None}, "theory": {EMULATOR: None}, "params": params})
    model.add_requirements({"Cl": dict.fromkeys(keys, lmax), "rdrag": None})
    theory = model.theory[EMULATOR]
    theory._call_camb = lambda point: None

    def products(state):
        theory._current_state = state
        spectra = theory.get_Cl(ell_factor=True), theory.get_Cl(units="muK2")
        found = [one[key] for one in spectra for key in keys]
        return [*found, theory.get_param("rdrag"), *state["derived"].values()]

    served = theory.calculate_batch(state := {}, **values)
    batch = products(state)
    assert theory.get_Cl()["ell"].shape == (lmax + 1,)
    assert batch[0].shape == (lmax + 1, len(points))
    assert all(np.isfinite(product).all() for product in batch)
    assert 10 < served.sum() <= len(points) - 4
    for k in range(len(points)):
        point = {name: np.broadcast_to(value, len(points))[k] for name, value in values.items()}
        state = {}
        assert theory.calculate(state, **point) == served[k]
        for whole, one in zip(batch, products(state), strict=True) if served[k] else ():
            # TE passes through zero.
            floor = 2e-6 * abs(one).max() if np.min(one) < 0 else 0
            assert np.allclose(whole[..., k], one, rtol=2e-5, atol=floor)
