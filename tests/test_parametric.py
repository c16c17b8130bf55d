"""The parametric model, on skies that it holds exactly and that each spectrum sees differently."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from skies import planck_sky, simulate

import cobaya_smica as smica
from cobaya_smica.covariance.derivatives import dense
from cobaya_smica.data.given_covariance import GivenCovariance
from cobaya_smica.fitting.fit import prepare
from cobaya_smica.model.parameters import Point
from cobaya_smica.report.fit_report import write_fit_report
from cobaya_smica.sky import sed
from cobaya_smica.sky.fiducial import fiducial
from cobaya_smica.sky.shapes import kinetic_sz_dl, power_law_dl, thermal_sz_dl

pytestmark = pytest.mark.filterwarnings("ignore:THE FIT IS TOO GOOD")
BINS, ELL = smica.Bins.linear(400, 2900, 100), np.arange(3100)
NU = np.array([95.0, 150.0, 220.0, 280.0])
CHANNELS = [smica.Channel(f"{f:g}", f, fsky=0.3, fields="T" if f == 220 else "TE") for f in NU]
MODEL = {"preset": "parametric", "change": {"synchrotron": None, "synchrotron_E": None}}
CMB = {
    name: fiducial(name, ELL.size) * (1 + 0.02 * ELL / 1000) * (ELL > 1)
    for name in ("TT", "TE", "EE")
}


def law(intensity, pivot):
    return intensity(NU) / sed.cmb(NU) * sed.cmb(pivot) / intensity(pivot)


def sky(cmb=CMB, sources=0.5):
    """``[l, row, row]``, written out from the definitions, at the centres of the priors."""

    def term(dl, first, second=None):
        return dl[:, None, None] * np.outer(first, first if second is None else second)

    dust = law(lambda nu: sed.modified_blackbody(nu, 1.55, 19.6), 353.0)
    infrared = law(lambda nu: sed.modified_blackbody(nu, 1.8, 12.0), 150.0)
    radio, sz = law(lambda nu: sed.power_law(nu, -2.6), 150.0), law(sed.thermal_sz, 143.0)
    one, flat = np.ones(4), power_law_dl(ELL, 0.0)
    dust_t, dust_e = 900 * power_law_dl(ELL, -2.6, 500), 200 * power_law_dl(ELL, -2.45, 80)
    cib, tsz = 4 * power_law_dl(ELL, -1.2), 4 * thermal_sz_dl(ELL)
    tt = term(cmb["TT"] + 2 * kinetic_sz_dl(ELL), one) + term(dust_t, dust) + term(tsz, sz)
    tt += term(9 * flat, radio) + term(7 * flat + cib, infrared)
    tt -= 0.1 * (term(np.sqrt(cib * tsz), sz, infrared) + term(np.sqrt(cib * tsz), infrared, sz))
    te = term(cmb["TE"], one) + 0.35 * term(np.sqrt(dust_t * dust_e), dust)
    ee = term(cmb["EE"], one) + term(dust_e, dust) + term(sources * flat, radio)
    return np.block([[tt, te], [te, ee]])


@cache
def windows():
    """Gaussians whose centres and areas differ from one pair to the next."""
    rng = np.random.default_rng(0)
    shifts, areas = rng.uniform(-6, 6, 36), rng.uniform(0.98, 1.02, 36)
    bells = np.exp(-(((ELL - BINS.ell[:, None] - shifts[:, None, None]) / 35) ** 2) / 2)
    bells[bells < 1e-4] = 0
    return tuple(map(csr_array, bells / bells.sum(axis=2, keepdims=True) * areas[:, None, None]))


def observe(dl, linked, averaged=False, pairs=None):
    """Spectra with no scatter. Their covariance is from mode counts, or links the bins."""
    binned, (a, b) = np.empty((len(BINS), 8, 8)), np.triu_indices(8)
    for i, j, window in zip(a, b, windows(), strict=True):
        binned[:, i, j] = binned[:, j, i] = window @ dl[:, i, j]
    noise = np.diag([9, 9, 60, 400, 18, 18, 1, 800.0]) * (BINS.ell / 1000)[:, None, None] ** 2
    spectra = smica.Spectra.from_dl(
        binned,
        channels=CHANNELS,
        bins=BINS,
        fields="TE",
        windows=windows(),
        noise=noise,
        pairs={("*", "*", "TT"): (700, None)} | (pairs or {}),
        averaged_te=averaged,
    )
    spectra = replace(spectra, dl=(spectra.dl + spectra.dl[:, *spectra.twin]) / 2)
    if not linked:
        return spectra
    (q, a, b), place = spectra.index, np.full(spectra.present.shape, -1)
    place[q, a, b] = place[q, b, a] = np.arange(q.size)
    total = np.einsum("qii->qi", binned + noise)
    sigma = np.sqrt(0.1 * total[q, a] * total[q, b] / BINS.modes[q])
    matrix = (
        np.outer(sigma, sigma)
        * (a == a[:, None])
        * (b == b[:, None])
        * 0.3 ** np.abs(q - q[:, None])
    )
    covariance = GivenCovariance(np.maximum(place, place[:, *spectra.twin]), matrix)
    return replace(spectra, noise=None, covariance=covariance)


@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("linked", [False, True])
def test_every_component_is_seen_through_each_spectrums_own_window(linked, averaged):
    fit = smica.fit(observe(sky(), linked, averaged), smica.read_model(MODEL))
    bands = fit.bandpowers
    assert [np.sum(bands.field == name) for name in ("TT", "TE", "EE")] == [22, 25, 25]
    assert (bands.default_covariance, bands.default_nuisance) == ("full", [])
    assert bands.chi2(CMB, "full") < 0.05
    # The windows' effect on the CMB itself is exact only for the fiducial spectrum.
    usual = {name: fiducial(name, ELL.size) for name in CMB}
    fit = smica.fit(observe(sky(usual), linked, averaged), fit.model)
    assert fit.chi2 < 0.05
    truth = {"dust": 900, "dust_E": 200, "radio": 9, "dusty": 7, "cib": 4, "tsz": 4, "ksz": 2}
    for name, amplitude in truth.items():
        value, sigma = fit.parameters[f"{name}_amplitude"]
        assert value == pytest.approx(amplitude, abs=0.1 * sigma)
    assert "eff_220" not in fit.parameters and len(fit.law("dust_E").value) == 3


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(("name", "ell"), [("TT", 1490), ("TE", 730), ("EE", 1010)])
def test_the_windows_are_the_response_to_each_multipole(name, ell, linked):
    model = smica.read_model(MODEL | {"calibration": 0})
    before = smica.fit(observe(sky(), linked), model).bandpowers
    line = (ell == ELL) * 30 * before.sigma[before.field == name][(ell - 700) // 100]
    after = smica.fit(observe(sky(CMB | {name: CMB[name] + line}), linked), model).bandpowers
    own = before.field == name
    expected = (before.window @ line)[own]
    assert (after.dl - before.dl)[own] == pytest.approx(expected, abs=0.01 * expected.max())


@settings(max_examples=4)
@given(seed=st.integers(0, 99))
def test_the_derivatives_are_those_of_the_matrix(seed):
    problem, rng = (
        prepare(observe(sky(), False), smica.read_model("parametric")),
        np.random.default_rng(seed),
    )
    values = problem.start.values * rng.uniform(0.9, 1.1, problem.start.values.size) + 0.01
    point, free = (
        Point(values, rng.uniform(1, 9, problem.start.powers.shape)),
        rng.random(values.size) < 0.7,
    )
    found = dense(problem.derivatives(point, free))
    for column, index in enumerate(np.flatnonzero(free)):
        step = 1e-4 * abs(values[index]) * (np.arange(values.size) == index)
        high, low = (problem.matrix(Point(values + s, point.powers)) for s in (step, -step))
        expected = (high - low) / (2 * step[index])
        assert found[:, column] == pytest.approx(
            expected, rel=1e-4, abs=1e-4 * np.abs(expected).max()
        )


def test_a_release_with_no_tt_gives_te_and_ee(tmp_path, no_drawing):
    spectra = observe(sky(), True, pairs={("*", "*", "TT"): (None, 0)})
    fit = smica.fit(spectra, smica.read_model(MODEL))
    assert fit.bandpowers.fields == ["TE", "EE"] and fit.bandpowers.chi2(CMB, "full") < 0.1
    assert "components.csv" in write_fit_report(fit, tmp_path)


def test_changes_and_a_users_template_are_saved_with_the_fit(tmp_path):
    np.savetxt(tmp_path / "sz.txt", np.c_[ELL, 77 * thermal_sz_dl(ELL)], header="l TT")
    change = MODEL["change"] | {
        "tsz": {"template": "sz.txt"},
        "dusty": {"index": None},
        "cib": None,
    }
    model = smica.read_model(MODEL | {"change": change | {"dust": {"beta": 1.55}}}, tmp_path)
    fit = smica.fit(observe(sky(), True), model)
    assert "dusty" in fit.problem.powers.names and "tsz_cib_rho" not in fit.parameters
    assert fit.parameters["dust_beta"] == (1.55, 0)
    assert fit.parameters["tsz_amplitude"].value == pytest.approx(4, abs=1)
    smica.save_fit(fit, tmp_path / "fit.npz")
    again = smica.load_fit(tmp_path / "fit.npz")
    assert again.bandpowers.fingerprint() == fit.bandpowers.fingerprint()
    assert 0.5 < again.mismatch_bands(draws=3).expected.sum() / (fit.dof / 2) < 1.5


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (MODEL | {"change": {"tzs": None}}, "no component 'tzs'.*tsz"),
        (MODEL | {"change": {"cib": {"betta": 2}}}, "change: cib: `betta` is not a known key"),
        (MODEL | {"change": {"tsz": {"priors": {"beta": [1, 1]}}}}, "tsz: it has no `beta`"),
        (MODEL | {"change": {"cib": {"priors": {"beta": [1, 0]}}}}, "positive width"),
        ({"components": ["cmb"], "change": {"cib": None}}, "Remove `components`"),
        (
            MODEL | {"components": [{"type": "source_correlation", "between": ["cmb", "cib"]}]},
            "give two sources",
        ),
    ],
)
def test_bad_changes(block, message):
    with pytest.raises(smica.InputError, match=message):
        smica.fit(observe(sky(), False), smica.read_model(block))


@pytest.mark.parametrize("linked", [False, True])
def test_the_default_model_takes_channels_that_lack_a_field(linked, tmp_path, no_drawing):
    fit = smica.fit(observe(sky(sources=0), linked, averaged=True))
    bands = fit.bandpowers
    pulls = (bands.dl - bands.binned(CMB)) / bands.sigma
    assert np.abs(pulls[bands.field != "TT"]).max() < 0.5  # TT keeps the kinetic SZ
    write_fit_report(fit, tmp_path)
    assert "foreground_E,220" not in (tmp_path / "components.csv").read_text()


def test_a_model_that_cannot_be_made_positive_gets_a_verdict():
    spectra = simulate(planck_sky(4), 0, smica.Bins.linear(40, 1000, 20))
    model = smica.Model([smica.CMB()], fixed={"cmb": -1e4})
    with pytest.warns(smica.BadFitWarning, match="DOES NOT FIT"):
        assert smica.fit(spectra, model).criterion == "gaussian"
    with pytest.raises(smica.FitError, match="criterion is undefined"):
        smica.fit(spectra, replace(model, criterion="kullback_leibler"))
