"""Stored skies with a false minimum, and the shipped example's numbers.

They are files, so that no change of the simulator's draws can make them easy.
"""

import numpy as np
import pytest
from cobaya import get_model
from skies import ROOT, quickstart

import cobaya_smica as smica

POINT = [0.02222, 0.1197, 1.04085, 0.078, 3.089, 0.9655, -10, -5, 0]
RADIO = {"type": "moments", "name": "ps", "emissions": ["radio"]}
FREE_SED = {
    "components": ["cmb", {"type": "foreground", "guided": True}, RADIO],
    "calibration": 0.02,
}


def stored(name):
    return smica.Spectra.load(ROOT / "tests" / "stored" / f"{name}.spectra.fits.gz")


def test_a_blind_cmb_does_not_trade_places_with_the_galaxy():
    sed, sigma = smica.fit(stored("blind_cmb"), smica.read_model("patanchon2005")).law("cmb")
    assert np.all(np.abs(sed - 1) <= 4 * sigma) and sigma.max() < 0.02


@pytest.mark.parametrize("model", ["default", FREE_SED], ids=["default", "free"])
def test_the_gains_do_not_stand_in_for_a_foreground_at_the_cmbs_sed(model):
    """The true gains are 1. A free SED has a minimum at the CMB's own, with gains of 1.06."""
    gain, sigma = smica.fit(stored("free_gains"), smica.read_model(model)).parameters["cal_Q1"]
    assert abs(gain - 1) < 3 * sigma < 0.03


def test_the_lower_of_two_minima_of_the_shot_noise_is_found():
    with pytest.warns(smica.BadFitWarning):  # the model lacks this sky's decorrelation
        fit = smica.fit(stored("two_minima"), smica.read_model("umilta2019"))
    assert fit.goodness.mismatch.sum() < 1865  # the other is at 1883


def test_the_examples_chi2():
    fit = smica.fit(smica.Spectra.load("example:planck_sim"))
    assert (fit.chi2, fit.dof) == pytest.approx((1898.8, 1970.2), abs=0.5)
    assert -2 * get_model(quickstart()).loglike(POINT)[0] == pytest.approx(202.99, abs=0.02)


def test_the_likelihood_takes_classy_as_it_takes_camb():
    pytest.importorskip("classy", reason="it needs CLASS")
    info, bands = quickstart(), smica.BandPowers.load("example:planck_sim")
    camb = get_model(info)
    hubble = camb.logposterior(POINT, as_dict=True)["derived"]["H0"]
    names = {"omega_b": 0, "omega_cdm": 1, "tau_reio": 3, "ln_A_s_1e10": 4, "n_s": 5}
    info["params"] = {name: POINT[index] for name, index in names.items()} | {"H0": hubble}
    options = {"N_ncdm": 1, "m_ncdm": 0.06, "N_ur": 2.0308, "non_linear": "hmcode"}
    info["theory"] = {"classy": {"path": "global", "extra_args": options}}
    chi2 = -2 * (classy := get_model(info)).loglike([0, 0, 0])[0]
    found, expected = (
        bands.binned(m.provider.get_Cl(ell_factor=True)["tt"]) for m in (classy, camb)
    )
    assert found == pytest.approx(expected, rel=0.01)
    assert chi2 == pytest.approx(np.sum((bands.dl - found) ** 2 / bands.variance))
