import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from hypothesis import given
from hypothesis import strategies as st
from skies import quickstart

import cobaya_smica as smica
from cobaya_smica.cosmology.domain import CORE, SHELL, WIDE, Box
from cobaya_smica.cosmology.emulator import TrainedEmulator
from cobaya_smica.inference.fisher import best_fit
from cobaya_smica.sampling.batch import Batches
from cobaya_smica.sampling.evaluation import Table

EMULATOR = "cobaya_smica.Emulator"
SHIPPED = TrainedEmulator.load()


def both(edit=lambda info: None, **options):
    """The same model with the emulator, and with cobaya's camb theory."""
    infos = [quickstart(name, **options) for name in ("quickstart", "quickstart_camb")]
    for info in infos:
        edit(info)
    return [get_model(info) for info in infos]


def draws(model, count):
    laplace = best_fit(model)
    return np.random.default_rng(0).multivariate_normal(laplace.point, laplace.covariance, count)


@pytest.mark.parametrize("sigma8", [True, False])
def test_it_matches_camb_over_the_posterior(sigma8):
    def edit(info):
        info["params"] |= dict.fromkeys(["rdrag", "age", "zrei"])
        if not sigma8:
            del info["params"]["sigma8"]

    emulated, exact = both(edit)
    for point in draws(emulated, 2):
        ours, camb = emulated.logposterior(point), exact.logposterior(point)
        assert -2 * ours.loglike == pytest.approx(-2 * camb.loglike, abs=0.1)
        assert ours.derived == pytest.approx(camb.derived, rel=1e-3)
    for options in ({}, {"units": "K2", "ell_factor": True}, {"units": "1"}):
        spectra = [model.provider.get_Cl(**options)["tt"][:2500] for model in (emulated, exact)]
        assert spectra[0] == pytest.approx(spectra[1], rel=5e-4, abs=0)


def test_a_wide_posterior_is_emulated():
    # Out here, CAMB's own chi² moves by as much with its lmax.
    emulated, exact = both(lmax=600, nuisance=[])
    bands = smica.BandPowers.load("example:planck_sim")
    # About 1σ to either side in theta, and so outside the core
    for point in (
        [0.02074, 0.1396, 1.03558, 0.0762, 3.1375, 0.9093],
        [0.02367, 0.1384, 1.04729, 0.0794, 3.1835, 0.9988],
    ):
        assert not CORE["cosmomc_theta"][0] < point[2] / 100 < CORE["cosmomc_theta"][1]
        binned = []
        for model in emulated, exact:
            model.loglike(point)
            dl = model.provider.get_Cl(ell_factor=True)["tt"][:600]
            binned.append(bands.binned(np.pad(dl, (0, 3000 - dl.size))))
        error = ((binned[0] - binned[1]) / bands.sigma)[bands.lmax <= 600]
        assert 2 * np.linalg.norm(error) < 0.2  # the rms error in chi² over skies
    assert emulated.theory[EMULATOR].camb_calls == 0


def test_beyond_the_shell_it_is_camb():
    emulated, exact = both()
    point = [0.022, 0.21, 1.04, 0.07, 3.0, 0.96, 0, 0, 0]
    assert emulated.loglike(point)[0] == pytest.approx(exact.loglike(point)[0], rel=1e-6)
    point[2] = 3  # no H0 gives this angle
    assert emulated.logpost(point) == exact.logpost(point) == -np.inf
    assert (
        emulated.theory[EMULATOR].usage()
        == "CAMB was called for 2 of 2 points, and found no model at 1 of them."
    )


@given(st.lists(st.floats(-0.99, 0.99), min_size=6, max_size=6))
def test_h0_and_theta_give_one_model(scaled):
    point = Box.of(SHELL).point(np.array(scaled))
    by_theta = SHIPPED(point)
    point["H0"], theta = by_theta.derived["H0"], point.pop("cosmomc_theta")
    assert SHIPPED(point).derived["cosmomc_theta"] == pytest.approx(theta, rel=3e-6)


@given(st.sampled_from(list(SHELL)), st.floats(1.001, 3), st.sampled_from([-1, 1]))
def test_it_never_extrapolates(name, distance, side):
    point = Box.of(WIDE).point(np.array([distance * side * (n == name) for n in SHELL]))
    assert SHIPPED(point) is None or (name, side) == ("tau", -1)


def test_no_reionisation_is_emulated_as_camb_has_it():
    emulated, exact = both(lambda info: info["params"]["tau"].update(prior=[-0.1, 0.2]))
    for model in (emulated, exact):
        model.logpost([0.0222, 0.12, 1.0409, 0.0005, 2.935, 0.965, 0, 0, 0])
    assert emulated.theory[EMULATOR].camb_calls == 0
    ours, camb = (m.provider.get_Cl(ell_factor=True)["tt"][100:2500] for m in (emulated, exact))
    assert ours == pytest.approx(camb, rel=1e-3)
    negative = np.array([[0.0222, 0.12, 1.0409, -0.003, 2.935, 0.965, 0, 0, 0]])
    assert emulated.logpost(negative[0]) == Batches(Table(emulated)).rows(negative)[0, 0] == -np.inf


def test_h0_can_be_sampled():
    def edit(info):
        for name in ("theta_MC_100", "cosmomc_theta"):
            del info["params"][name]
        info["params"]["H0"] = {"prior": {"min": 40, "max": 100}, "ref": 67, "proposal": 0.1}

    emulated, exact = both(edit)
    (point,) = draws(emulated, 1)
    assert -2 * emulated.loglike(point)[0] == pytest.approx(-2 * exact.loglike(point)[0], abs=0.1)


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"mnu": 0.12}, {}, "trained with mnu = 0.06, but this run has 0.12"),
        ({"omk": {"prior": [-0.1, 0.1]}}, {}, "cannot vary omk"),
        ({"YHe": 0.24}, {}, "trained with YHe = None"),
        ({}, {"extra_args": {"lens_potential_accuracy": 0}}, "accuracy from 1 to 15"),
        ({}, {"extra_args": {"halofit_versoin": "mead"}}, "Did you mean 'halofit_version'"),
        ({}, {"extra_args": {"lmax": 9500}}, "ends at l = 9000"),
        ({}, {"external_primordial_pk": True}, "cannot follow"),
        ({}, {"file": __file__}, "not a whole emulator file"),
    ],
)
def test_what_it_was_not_trained_for_is_refused(params, options, message):
    info = quickstart()
    info["params"] |= params
    info["theory"][EMULATOR] = options
    with pytest.raises(LoggedError, match=message):
        get_model(info)
