"""Errors of the instrument in the fit, against simulations that have them."""

import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from cobaya.model import get_model
from hypothesis import given, settings
from hypothesis import strategies as st
from skies import ROOT, quickstart

import cobaya_smica as smica
from cobaya_smica._util.yaml_file import read_yaml
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.campaign.true_instrument import true_values
from cobaya_smica.cosmology.references import REFERENCES
from cobaya_smica.covariance.derivatives import dense
from cobaya_smica.fitting.refit import Refit
from cobaya_smica.inference.fisher import best_fit
from cobaya_smica.io.beams import gaussian_beam
from cobaya_smica.model.parameters import Point
from cobaya_smica.model.presets import complete
from cobaya_smica.model.problem import Problem
from cobaya_smica.model.response import Response
from cobaya_smica.model.responses.beams import Beams
from cobaya_smica.model.responses.choice import for_fields
from cobaya_smica.modelfile.dependencies import model_fingerprint
from cobaya_smica.simulation.distortion import Distortion
from cobaya_smica.simulation.emissions import coherent
from cobaya_smica.simulation.instruments import PLANCK_HFI, Detector
from cobaya_smica.simulation.matrices import draw_spectra
from cobaya_smica.simulation.skies import SKIES, mean_dl
from cobaya_smica.sky.fiducial import fiducial
from cobaya_smica.solver.criteria import Gaussian

LMAX = 1900
CMB = {name: fiducial(name, LMAX) for name in ("TT", "TE", "EE", "BB")}
BINS = smica.Bins.linear(100, LMAX, 100)
DEEP = tuple(replace(d, noise=d.noise / 30, noise_pol=d.noise_pol / 30) for d in PLANCK_HFI[:4])
ELL = np.arange(LMAX)
pytestmark = pytest.mark.filterwarnings("ignore:THE FIT IS TOO GOOD")


def observe(fields, errors=None, *, sky="none", seed=None, turn=0, detectors=DEEP):
    """Spectra with errors by channel. Without a seed they have no scatter."""
    detectors = [replace(d, **(errors or {}).get(d.name, {})) for d in detectors]
    cmb = Distortion.rotation(turn, len(detectors), LMAX)([coherent(np.ones(len(detectors)), CMB)])
    parts = SKIES[sky]([d.true_channel.frequency for d in detectors], LMAX, 0.5).values()
    dl = Distortion.of(detectors, LMAX).apply(mean_dl([*cmb, *parts], "TEB"), fields, "TEB")
    rng = None if seed is None else np.random.default_rng(seed)
    return draw_spectra(dl, detectors, BINS, fsky=0.5, splits=2, rng=rng, fields=fields)


def fit(spectra, folder=".", **block):
    return smica.fit(spectra, smica.read_model(block, folder))


def values(result, *names):
    return [result.parameters[name].value for name in names]


def misfit(result):
    return result.bandpowers.chi2(CMB, "full")


@cache
def everything(form):
    model = {"preset": "parametric", "birefringence": 1, "band_shifts": 0.01, "form": form}
    spectra = observe("TEB", sky="polarised", detectors=DEEP[1:]).cut(lmax=500)
    if form == "full":
        model |= {"preset": "default"}
    return Problem(spectra, complete(smica.read_model(model), spectra))


@settings(max_examples=6)
@given(st.sampled_from(["split", "full"]), st.integers(0, 1000))
def test_derivatives_match_differences(form, seed):
    problem, rng = everything(form), np.random.default_rng(seed)
    start = problem.start.values.copy()
    start[problem.responses] += 0.02 * rng.standard_normal(start[problem.responses].size)
    point = Point(start, problem.start.powers + rng.uniform(1, 9, problem.start.powers.shape))
    free = ~problem.values.fixed & (rng.random(start.size) < 0.4)
    found = problem.derivatives(point, free)
    step = np.zeros(start.size)
    step[free] = 1e-6 * rng.standard_normal(free.sum()) * np.maximum(np.abs(start[free]), 1e-2)
    moves = 1e-6 * rng.standard_normal(point.powers.shape)
    ends = [problem.matrix(Point(start + s * step, point.powers + s * moves)) for s in (1, -1)]
    linear = np.einsum("qpab,p->qab", dense(found), step[free])
    linear += np.einsum("qpab,qp->qab", dense(problem.power_derivatives(point)), moves)
    assert linear == pytest.approx((ends[0] - ends[1]) / 2, rel=1e-3, abs=1e-9)
    whitening = Gaussian(problem.data, problem.data.rough).whitening
    assert np.allclose(whitening.jacobian(found), whitening.jacobian(dense(found)), atol=1e-5)


def test_each_error_is_recovered_with_the_cmb():
    errors = {
        "100": {"beam_error": 0.004, "angle": 0.5, "leakage": (0.001, 0.002), "gain": 1.01},
        "143": {"angle": -0.3},
        "217": {"beam_error": -0.003, "leakage_b": (0.0, 0.003), "efficiency": 0.97},
    }
    spectra = observe("TEB", errors)
    held = {"beam_143": 0, "leak?_143_E": 0}
    widths = dict.fromkeys(["beams", "leakage", "angles", "calibration"], np.inf)
    result = fit(spectra, components=["cmb"], fixed=held, **widths)
    found = values(result, "beam_100", "beam_217", "leak0_100_E", "leak2_100_E", "leak2_217_B")
    assert found == pytest.approx([0.004, -0.003, 0.001, 0.002, 0.003], abs=3e-5)
    assert values(result, "angle_100", "angle_143", "angle_353") == pytest.approx(
        [0.5, -0.3, 0], abs=0.002
    )
    assert values(result, "cal_100", "eff_217") == pytest.approx([1.01, 0.97], abs=1e-4)
    assert misfit(result) < 0.5
    with pytest.warns(smica.BadFitWarning, match="DOES NOT FIT"):
        fit(spectra, components=["cmb"], calibration=np.inf)


def test_a_campaign_knows_the_true_errors():
    errors = {"100": {"angle": 0.5, "gain": 1.02}, "143": {"gain": 1.01, "efficiency": 0.98}}
    result = fit(observe("EB", errors), components=["cmb"], angles=1, efficiency=np.inf)
    detectors = [replace(d, **errors.get(d.name, {})) for d in DEEP]
    simulator = type(
        "Sky", (), {"detectors": detectors, "block": type("", (), {"birefringence": 0})}
    )
    truth = true_values(result, simulator)
    for name, (value, _) in result.parameters.items():
        assert value == pytest.approx(truth[name], abs=1e-3), name


def test_the_default_fits_a_common_angle_that_would_add_to_bb():
    spectra = observe("EB", {d.name: {"angle": 0.5} for d in DEEP}, sky="polarised")
    result, exact = fit(spectra), fit(observe("EB", sky="polarised"))
    assert values(result, "angle_100", "angle_217") == pytest.approx([0.5, 0.5], abs=0.003)
    moved = (result.bandpowers.dl - exact.bandpowers.dl) / exact.bandpowers.sigma
    assert np.abs(moved).max() < 0.1
    alone = fit(spectra.in_fields("B"))
    assert np.max((alone.bandpowers.dl - alone.bandpowers.binned(CMB)) / alone.bandpowers.sigma) > 2
    assert "polarisation angles" in alone.summary().partition("taken as exact")[2]
    assert "angles" not in result.summary().partition("taken as exact")[2]


def test_foregrounds_tell_birefringence_from_the_angles():
    errors = {d.name: {"angle": 0.4} for d in DEEP}
    result = fit(observe("EB", errors, sky="polarised", turn=-0.3), birefringence=np.inf)
    value, sigma = result.parameters["birefringence"]
    assert sigma < 0.15
    assert value == pytest.approx(-0.3, abs=0.2 * sigma)
    bare = fit(observe("EB", errors, turn=-0.3), components=["cmb"], angles=1, birefringence=1)
    # The CMB alone measures their sum, which the priors of four angles and of the rotation share.
    assert bare.parameters["birefringence"] == pytest.approx((0.1 * 4 / 5, 5**-0.5), rel=0.01)


@pytest.mark.parametrize("bandwidth", [0, 0.3])
def test_a_band_shift_moves_each_foreground_along_its_own_sed(bandwidth):
    detectors = [
        Detector(str(nu), nu, 5, 10, bandwidth=bandwidth) for nu in (30, 70, 143, 217, 353)
    ]
    spectra, shifts = observe("TE", detectors=detectors), np.array([3, -2, 1, 2, -3]) * 1e-4
    moved = tuple(c.shifted(s) for c, s in zip(spectra.channels, shifts, strict=True))
    model = smica.read_model({"preset": "parametric", "band_shifts": 0.01})
    problem, other = (
        Problem(s, complete(model, s)) for s in (spectra, replace(spectra, channels=moved))
    )
    start = Point(problem.start.values.copy(), problem.start.powers + 1)
    start.values[[name.endswith("_rho") for name in problem.values.names]] = 0
    before, after = problem.matrix(start), other.matrix(start)
    start.values[[name.startswith("shift_") for name in problem.values.names]] = shifts
    error, change = (np.abs(x - after).max(axis=0) for x in (problem.matrix(start), before))
    assert np.all(error <= 0.005 * change)


def test_the_default_recovers_a_band_shift_between_dust_and_synchrotron():
    nus = (30, 45, 70, 100, 143, 217, 280, 353)
    detectors = [Detector(str(nu), nu, 5, 0.3) for nu in nus]
    errors = {"45": {"band_shift": 0.01}, "280": {"band_shift": -0.01}}
    spectra = observe("B", errors, sky="polarised", detectors=detectors).cut(lmax=1000)
    change = {"foreground": {"complexity": {"roughness": 0.01, "moments": 0.01}}}
    result = fit(spectra, band_shifts=0.01, beams=0, change=change)
    for name, shift in errors.items():
        value, sigma = result.parameters[f"shift_{name}"]
        assert abs(value - shift["band_shift"]) < sigma < 0.006
    with warnings.catch_warnings(action="ignore"):
        assert result.chi2 < 0.1 * fit(spectra, criterion="gaussian", change=change).chi2


def test_what_all_channels_share_goes_into_the_covariance():
    spectra = observe("T", seed=0, detectors=DEEP[1:2])
    plain = fit(spectra, components=["cmb"]).bandpowers
    bands = fit(spectra, components=["cmb"], beams=0.01, priors={"cal_143": [1, 0.02]}).bandpowers
    assert bands.dl == pytest.approx(plain.dl, rel=1e-6)
    wider = gaussian_beam(7.22 * 1.0001, LMAX) / gaussian_beam(7.22, LMAX)
    modes = [100 * bands.binned(CMB["TT"] * (wider**2 - 1)), 0.04 * bands.binned(CMB["TT"])]
    expected = sum(np.outer(mode, mode) for mode in modes)
    assert bands.covariance - plain.covariance == pytest.approx(expected, rel=0.02)


def test_a_shared_error_does_not_favour_the_bands_that_scatter_low():
    """Taken at the estimated band powers, it would lower a fitted amplitude by 4σ here."""
    sky = CMB["TT"][:, None, None]
    rng, bins = np.random.default_rng(0), smica.Bins.linear(100, LMAX, 5)
    spectra = draw_spectra(sky, DEEP[1:2], bins, fsky=0.5, splits=2, rng=rng)
    bands = fit(spectra, components=["cmb"], priors={"cal_143": [1, 0.005]}).bandpowers
    theory = bands.binned(CMB["TT"])
    weights = np.linalg.solve(bands.covariance, theory)
    assert weights @ bands.dl / (weights @ theory) == pytest.approx(1, abs=0.004)


def test_the_data_widen_the_priors_only_if_the_channels_disagree():
    clean = fit(observe("TE", sky="planck", seed=1, detectors=PLANCK_HFI[:4]))
    assert clean.model.beams < 0.0013
    assert max(clean.model.leakage) < 3e-4
    errors = {"143": {"beam_error": 0.01}, "100": {"leakage": (0, 0.004)}}
    wrong = fit(observe("TE", errors, sky="planck", seed=1, detectors=PLANCK_HFI[:4]))
    assert wrong.model.beams > 0.003
    assert wrong.model.leakage[0] < 3e-4 < 0.001 < wrong.model.leakage[1]
    assert wrong.verdict.passed
    assert "found leak2_100_E" in wrong.summary()
    assert misfit(wrong) - misfit(clean) < 6


def test_the_likelihood_gets_the_full_covariance_if_the_beams_are_poorly_known():
    spectra = observe("T", sky="planck", seed=1, detectors=PLANCK_HFI[:3])
    assert fit(spectra, beams=0.001).bandpowers.default_covariance == "diagonal"
    assert fit(spectra, beams=0.004).bandpowers.default_covariance == "full"


def test_a_beam_that_is_far_off_fails_the_verdict():
    with pytest.warns(smica.BadFitWarning, match="beam_143"):
        result = fit(observe("T", {"143": {"beam_error": 0.15}}, sky="planck", seed=1))
    assert not result.verdict.passed


def test_an_unstated_beam_is_told_from_the_noise():
    spectra = observe("T", {"100": {"beam_error": 0.005}}, seed=2)
    bare = replace(spectra, channels=tuple(replace(c, fwhm=None) for c in spectra.channels))
    result = fit(bare, components=["cmb"], beams=0.1, fixed={"beam_143": 0})
    assert result.parameters["beam_100"].value == pytest.approx(0.005, rel=0.05)


def test_eigenmodes_and_a_covariance_give_what_a_width_does(tmp_path):
    spectra, ell = observe("T", {"100": {"beam_error": 0.003}}, seed=3), ELL[:: LMAX // 190]
    modes = []
    for d in DEEP:
        beam = gaussian_beam(d.fwhm, LMAX)[ell]
        modes.append(mode := 0.004 * np.log(beam))
        np.savetxt(tmp_path / f"relative_{d.name}.txt", np.c_[ell, mode])
        np.savetxt(tmp_path / f"beam_{d.name}.txt", np.c_[ell, beam, beam * mode, 0 * mode])
        np.savetxt(tmp_path / f"matrix_{d.name}.txt", np.c_[ell, np.outer(mode, mode)])
    joint = np.kron(np.eye(4), np.ones((ell.size,) * 2)) * np.outer(*[np.ravel(modes)] * 2)
    np.savetxt(tmp_path / "joint.txt", np.c_[np.tile(ell, 4), joint])
    expected = fit(spectra, components=["cmb"], beams=0.002).bandpowers
    for options in (
        {"modes": "relative_{channel}.txt"},
        {"modes": "beam_{channel}.txt", "with_beam": True},
        {"covariance": "matrix_{channel}.txt"},
        {"covariance": "joint.txt"},
    ):
        result = fit(
            spectra, tmp_path, components=["cmb"], responses=[{"type": "beams", **options}]
        )
        assert result.bandpowers.dl == pytest.approx(expected.dl, rel=1e-5)
        assert result.bandpowers.sigma == pytest.approx(expected.sigma, rel=1e-3)
    smica.save_fit(result, tmp_path / "fit.npz")
    assert smica.load_fit(tmp_path / "fit.npz").summary() == result.summary()
    model = smica.read_model(
        {"responses": [{"type": "beams", "modes": "beam_{channel}.txt"}]}, tmp_path
    )
    with pytest.raises(smica.InputError, match=r"beam_100\.txt.*with_beam"):
        smica.fit(spectra, model)
    before = model_fingerprint(model)
    np.savetxt(tmp_path / "beam_217.txt", np.c_[ell, modes[0]])
    assert model_fingerprint(model) != before


def test_a_known_leakage_is_removed(tmp_path):
    leakage = {"leakage": (0.001, 0.003), "leakage_b": (0.0, -0.002)}
    spectra = observe("TEB", {d.name: leakage for d in DEEP})
    for d in DEEP:
        x = -2 * np.log(gaussian_beam(d.fwhm, LMAX))
        table = np.c_[ELL, -0.002 * x, 0.001 + 0.003 * x]
        np.savetxt(tmp_path / f"{d.name}.csv", table, delimiter=",", header="ell,gamma_TB,gamma_TE")
    response = {"type": "leakage", "template": "{channel}.csv"}
    result = fit(spectra, tmp_path, components=["cmb"], responses=[response])
    assert misfit(result) < 0.5
    assert "the given leakage" in result.summary()
    with warnings.catch_warnings(action="ignore"):
        assert misfit(fit(spectra, components=["cmb"])) > 100


def test_plancks_leakage_is_found_and_its_cosmology_is_plik_lites(real_data, tmp_path):
    file = ROOT / "yamls/planck_pr3_ttteee.yaml"
    spectra = Analysis(file, tmp_path, data_dir=real_data / "planck_pr3").spectra()
    block = read_yaml(file)["model"]
    result = fit(spectra, **block)
    assert fit(spectra, leakage=0, **block).chi2 - result.chi2 > 25
    best = best_fit(get_model(quickstart("planck_ttteee", bandpowers=result.bandpowers)))
    found, plik = dict(zip(best.names, best.point, strict=True)), REFERENCES["planck2018_ttteee"]
    for name in ("ombh2", "omch2", "theta_MC_100", "ns"):
        assert abs(found[name] - plik.means[name]) < plik.sigmas[name], name


@dataclass
class Jitter(Response):
    name: str = "jitter"

    def setup(self, data):
        self.shape = np.outer(data.spectra.bins.ell / 1000, np.array(data.names) == "100")
        return [smica.Parameter(self.name, prior=(0, 0.1), scale=0.1)]

    def matrix(self, values):
        return 1 + values[0] * self.shape


def test_a_users_response_is_fitted_saved_and_sampled(tmp_path):
    spectra = observe("T", seed=4)
    gains = np.where(np.arange(8) < 2, 1 + 0.01 * BINS.ell[:, None] / 1000, 1)
    spectra = replace(spectra, dl=spectra.dl * gains[:, :, None] * gains[:, None])
    block = {"components": ["cmb"], "criterion": "gaussian", "beams": 0.002}
    result = fit(spectra, responses=["test_responses.Jitter"], **block)
    value, sigma = result.parameters["jitter"]
    assert abs(value - 0.01) < 3 * sigma < 1e-3
    smica.save_fit(result, tmp_path / "fit.npz")
    refit = Refit(smica.load_fit(tmp_path / "fit.npz"), ["jitter", "beam_143"])
    for step in np.eye(2):
        moved = refit.centre + 2 * step * refit.conditional_sigma
        assert refit(moved).chi2 - refit(refit.centre).chi2 == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(
    ("fields", "block", "message"),
    [
        ("B", {"angles": 1}, "both E and B"),
        ("EB", {"leakage": 0.001}, "needs T"),
        ("T", {"beams": -1}, "`beams` is a prior's width"),
        ("T", {"responses": ["beams"]}, "one of `width`"),
        ("T", {"responses": ["beam"]}, "beams"),
        ("T", {"responses": [{"type": "beams", "width": 0.1, "channels": ["90"]}]}, "no channel"),
        ("T", {"responses": [{"type": "beams", "modes": "none.txt"}]}, "none.txt"),
        ("T", {"beams": 0.1, "responses": [{"type": "beams", "width": 0.1}]}, "two parts named"),
    ],
)
def test_a_response_that_cannot_be_fitted_is_refused(fields, block, message):
    with pytest.raises(smica.InputError, match=message):
        fit(observe(fields), **block)


def test_a_model_can_be_cut_to_fewer_fields():
    model = smica.Model(
        [smica.CMB()], angles=1, leakage=0.01, responses=[Beams(width=1, fields="T")]
    )
    assert not smica.fit(observe("E"), for_fields(model, "E")).parameters
