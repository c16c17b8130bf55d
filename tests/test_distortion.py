"""The simulator's instrument errors, against closed forms and against maps."""

from pathlib import Path

import numpy as np
import pytest

import cobaya_smica as smica
from cobaya_smica._util.progress import Reporter
from cobaya_smica._util.yaml_file import validate
from cobaya_smica.analysis.simulation_schema import Simulation
from cobaya_smica.analysis.simulator import Simulator
from cobaya_smica.analysis.truth import Truth
from cobaya_smica.io.beams import gaussian_beam
from cobaya_smica.sky.beams import effective_fwhm
from cobaya_smica.sky.fiducial import fiducial

TRUTH = Truth(None, {name: fiducial(name, 2500) for name in ("TT", "EE", "BB", "TE")})
QUIET = [{"name": n, "frequency": int(n), "fwhm": 120, "noise": 1e-4} for n in ("100", "353")]
BINS = smica.Bins.linear(30, 90, 20)


def simulator(fields, changes, **keys):
    block = {"sky": "none", "instrument": QUIET, "fsky": 1, "detectors": changes} | keys
    return Simulator(validate(Simulation, block), BINS, fields, Path(), {})


def observe(fields, changes, seed=0, **keys):
    return simulator(fields, changes, **keys).spectra(
        TRUTH, np.random.default_rng(seed), Reporter()
    )


@pytest.mark.parametrize("nside", [None, 64])
def test_errors_change_one_channel_as_their_equations_say(nside):
    errors = {"gain": 1.1, "efficiency": 0.9, "beam_error": 0.02, "angle": 5}
    errors |= {"leakage": [0.01, 0.005], "leakage_b": 0.002}
    spectra = observe("TEB", {"353": errors}, nside=nside)
    dl = spectra.cross()
    # The first channel is exact, so a regression on it gives the second's response.
    response = dl[:, 1::2, ::2] @ np.linalg.inv(dl[:, ::2, ::2])
    x = (BINS.ell * np.radians(2)) ** 2 / (8 * np.log(2))
    beam, turn = 1.1 * np.exp(-x * (1.02**2 - 1) / 2), np.radians(10)
    assert response[:, 0, 0] == pytest.approx(beam, rel=0.003)
    assert response[:, 1, 0] == pytest.approx(0.9 * beam * (0.01 + 0.005 * x), rel=0.05)
    assert response[:, 2, 0] == pytest.approx(0.9 * beam * 0.002, rel=0.03)
    assert response[:, 1, 1] == pytest.approx(0.9 * beam * np.cos(turn), rel=0.02)
    assert response[:, 2, 1] == pytest.approx(0.9 * beam * np.sin(turn), rel=0.02)
    assert [c.fwhm for c in spectra.channels] == pytest.approx([120, 120], rel=1e-3)


@pytest.mark.parametrize("nside", [None, 64])
def test_fields_that_are_not_kept_still_leak(nside):
    def binned(name):
        return BINS.window() @ TRUTH.spectra[name][:90]

    dl = observe("B", {"100": {"angle": 20}, "353": {"leakage_b": 0.1}}, nside=nside).cross()
    assert dl[:, 0, 0] == pytest.approx(np.sin(np.radians(40)) ** 2 * binned("EE"), rel=0.15)
    assert dl[:, 1, 1] == pytest.approx(0.01 * binned("TT"), rel=0.15)
    turned = observe("B", {}, nside=nside, birefringence=20).cross()
    assert turned[:, 0, 1] == pytest.approx(np.sin(np.radians(40)) ** 2 * binned("EE"), rel=0.15)


def test_a_shifted_band_sees_the_foregrounds_of_another_frequency():
    moved = observe("T", {"353": {"band_shift": 0.02}}, sky="planck")
    other = observe("T", {"353": {"frequency": 353 * 1.02}}, sky="planck")
    assert moved.dl == pytest.approx(other.dl, rel=1e-6)
    assert moved.channels[1].frequency == 353


def test_scatter_is_drawn_for_each_sky_and_leaves_the_sky_alone():
    changes = {"353": {"angle": 1, "scatter": {"angle": 0.5, "gain": 0.01, "leakage": [0, 0.1]}}}
    own = simulator("T", changes)
    drawn = [own.realised(np.random.default_rng(seed)).detectors[1] for seed in range(300)]
    values = np.array([(d.angle, d.gain, *d.leakage) for d in drawn])
    assert values.mean(axis=0) == pytest.approx([1, 1, 0, 0], abs=0.1)
    assert values.std(axis=0) == pytest.approx([0.5, 0.01, 0, 0.1], rel=0.15)
    ratio = observe("T", changes, seed=7).cross() / observe("T", {}, seed=7).cross()
    assert ratio[:, 0, 1] == pytest.approx(drawn[7].gain, rel=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beam_error": 1}, "as a fraction"),
        ({"angle": "nan"}, "in degrees"),
        ({"scatter": {"angles": 1}}, "angle"),
        ({"scatter": {"gain": -0.1}}, "from 0"),
        ({"scatter": {"angle": [1, 2]}}, "one number"),
    ],
)
def test_wrong_errors_are_refused(change, message):
    with pytest.raises(smica.InputError, match=message):
        simulator("T", {"100": change})


def test_the_width_of_a_gaussian_beam_is_recovered():
    assert effective_fwhm(0.7 * gaussian_beam(7.22, 2000)) == pytest.approx(7.22)
    assert effective_fwhm(np.ones(100)) == 0
