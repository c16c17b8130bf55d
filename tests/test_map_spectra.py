"""Spectra from maps, against closed forms, healpy and simulations."""

import gc
import weakref
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
import sacc
from ducc0.misc import wigner3j_int
from hypothesis import given
from hypothesis import strategies as st
from skies import cmb, draw_sky, pulls

import cobaya_smica as smica
from cobaya_smica.maps.coupling import Cells, couplings
from cobaya_smica.simulation.instruments import PLANCK_HFI, Detector
from cobaya_smica.sky.shapes import dl_factor

pytestmark = pytest.mark.filterwarnings("ignore:without `purify`", "ignore:THE FIT IS TOO GOOD")
DETECTORS = [replace(d, fwhm=5 * d.fwhm, noise=5 * d.noise) for d in PLANCK_HFI[:4]]
CUT = smica.Mask(latitude=25, apodise=8, taper="smooth")


def survey(maps, detectors=DETECTORS, masks=None, **options):
    masks = masks or [None] * len(detectors)
    channels = [
        smica.MapChannel(d.name, d.frequency, splits, fwhm=d.fwhm, mask=mask)
        for d, splits, mask in zip(detectors, maps, masks, strict=True)
    ]
    return smica.Survey(channels, **options)


@given(st.integers(2, 39), st.integers(2, 39), st.sampled_from([(0, 0), (2, 0), (2, 2), (2, -2)]))
def test_couplings_are_sums_of_wigner_3j(first, second, indices):
    mask = 1 / (1 + np.arange(60.0)) ** 2
    cells = Cells(np.arange(41), np.arange(2, 40))
    start, left = wigner3j_int(first, second, indices[0], -indices[0])
    right = wigner3j_int(first, second, indices[1], -indices[1])[1]
    ell = start + np.arange(left.size)
    terms = (left * right * (2 * ell + 1))[ell < 60] * mask[ell[ell < 60]]
    expected = (2 * second + 1) / (4 * np.pi) * terms.sum() * dl_factor(first)
    assert couplings(cells, mask[None], indices)[0, first, second] == pytest.approx(
        expected, abs=1e-11
    )


def test_a_full_sky_gives_healpys_spectra():
    maps = list(draw_sky("set1", DETECTORS[:2], 64, splits=1, fields="TEB"))
    bins = smica.Bins.linear(2, 128, 1)
    options = {"fields": "TEB", "pixel_window": False, "remove_dipole": False, "purify": False}
    spectra = smica.map_spectra(
        survey(maps, [replace(d, fwhm=0) for d in DETECTORS[:2]], **options), bins
    )
    cl = hp.anafast(maps[0][0], maps[1][0], lmax=127, iter=0)[:, 2:] * dl_factor(bins.ell)
    for name, expected in zip(("TT", "EE", "BB", "TE", "EB", "TB"), cl, strict=True):
        found = spectra.dl[:, 2 * "TEB".index(name[0]), 2 * "TEB".index(name[1]) + 1]
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-3 * np.abs(expected).mean())


def test_the_maps_are_freed_without_the_garbage_collector():
    maps = survey(draw_sky("set1", DETECTORS, 32), mask=CUT)
    alive = weakref.ref(maps)
    gc.disable()
    try:
        spectra = smica.map_spectra(maps, smica.Bins.linear(10, 50, 10))
        del maps
        assert spectra.dl.size and alive() is None
    finally:
        gc.enable()


def test_windows_are_the_exact_response_to_each_multipole():
    """The mean over all m of one l is an ensemble mean, with no scatter."""
    ell, nside, bins = 23, 32, smica.Bins.linear(10, 50, 8)
    transfer = hp.gauss_beam(np.radians(3), ell)[ell]
    mask, total = smica.make_mask(smica.Mask(latitude=20, apodise=5), nside), 0
    for m in range(-ell, ell + 1):
        alm = np.zeros(hp.Alm.getsize(ell), complex)
        alm[hp.Alm.getidx(ell, ell, abs(m))] = (
            transfer * (1j if m < 0 else 1) / np.sqrt(1 + (m != 0))
        )
        options = {
            "mask": mask,
            "pixel_window": False,
            "check_units": False,
            "remove_dipole": False,
        }
        spectra = smica.map_spectra(
            survey([[hp.alm2map(alm, nside)]], [Detector("a", 100, 180, 1)], **options), bins
        )
        total += spectra.dl[:, 0, 0]
    assert total / dl_factor(ell) == pytest.approx(spectra.window.toarray()[:, ell], abs=3e-6)
    assert spectra.window.sum(axis=1) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("outside", ["below", "above"])
def test_power_outside_the_range_does_not_leak_in(outside):
    nside, bins, ell = 64, smica.Bins.linear(40, 100, 10), np.arange(190.0)
    dl = (
        1e4
        * {"below": (ell >= 2) * (ell < 40) / (ell + 1) ** 0.6, "above": (ell >= 100) / 10}[outside]
    )
    mask = smica.make_mask(smica.Mask(latitude=25), nside)
    found, masked = [], []
    for seed in range(20):
        np.random.seed(seed)  # noqa: NPY002
        values = hp.synfast(dl / np.maximum(dl_factor(ell), 1), nside)
        one = survey([[values]], [Detector("a", 100, 0, 1)], mask=mask, pixel_window=False)
        found.append(smica.map_spectra(one, bins).dl[:, 0, 0])
        masked.append(bins.window() @ (hp.anafast(values * mask, lmax=99) * dl_factor(ell[:100])))
    mean, error = np.mean(found, axis=0), np.std(found, axis=0) / np.sqrt(19)
    assert np.all(np.abs(mean) < 3.5 * error)
    assert np.abs(mean).mean() < 0.15 * np.mean(masked) / mask.mean()


def test_purified_b_modes_have_no_e():
    ell = np.arange(128)
    np.random.seed(0)  # noqa: NPY002
    maps = hp.synfast([0 * ell, 0.1 / (ell + 5.0) ** 2, 0 * ell, 0 * ell], 64, new=True)
    bins, ratios = smica.Bins.linear(10, 100, 10), {}
    for purify in (False, True):
        mask = smica.Mask(latitude=20, apodise=20, taper="smooth")
        one = survey([[maps]], [Detector("a", 100, 0, 1)], mask=mask, fields="EB", purify=purify)
        dl = smica.map_spectra(one, bins).dl
        ratios[purify] = np.abs(dl[:, 1, 1] / dl[:, 0, 0]).max()
    assert ratios[True] < 1e-4 < ratios[False] / 10
    with pytest.raises(smica.InputError, match="sharp edges"):
        smica.map_spectra(replace(one, mask=smica.Mask(latitude=20)), bins)


@pytest.mark.parametrize("unequal", [False, True])
def test_band_powers_under_the_planck_mask(real_data, unequal):
    common = smica.make_mask(real_data / "planck_mask/pr3_lensing_mask_2048.fits.gz", 128)
    cuts = [smica.make_mask(smica.Mask(latitude=b, apodise=5), 128) * common for b in (10, 25, 35)]
    masks, bins = [*cuts, cuts[2]] if unequal else [common] * 4, smica.Bins.linear(30, 255, 15)
    fits = []
    for seed in range(16):
        maps = draw_sky("set1", DETECTORS, 128, seed=seed)
        fits.append(smica.fit(smica.map_spectra(survey(maps, masks=masks), bins)))
    found = np.array([pulls(fit.bandpowers) for fit in fits])
    assert abs(found.mean()) < 0.2
    assert found.std() == pytest.approx(1, abs=0.1)
    assert np.mean([fit.chi2 / fit.dof for fit in fits]) == pytest.approx(1, abs=0.15)
    assert fits[0].spectra.unequal_masks == unequal
    assert fits[0].mask_exponent is None


def test_channels_of_different_nside_and_lmax(tmp_path):
    detectors = [replace(d, fwhm=90, noise=1) for d in DETECTORS[:2]]
    fine, other = draw_sky("none", detectors, 128)
    coarse = [hp.ud_grade(maps[0], 64) for maps in other]
    both = survey([fine, coarse], detectors, mask=CUT)
    with pytest.raises(smica.InputError, match=r"143.*up to 192"):
        smica.map_spectra(both, smica.Bins.linear(20, 220, 20))
    both = replace(both, channels=[both.channels[0], replace(both.channels[1], lmax=100)])
    spectra = smica.map_spectra(both, smica.Bins.linear(20, 220, 20))
    assert not spectra.unequal_masks
    assert spectra.present[:, 1, 1].sum() == 4
    assert spectra.dl[:4, 2, 3] == pytest.approx(spectra.dl[:4, 0, 1], rel=0.01)
    assert spectra.dl[:, 0, 1] == pytest.approx(
        spectra.pair_window(0, 0) @ cmb()[: spectra.window.shape[1]], rel=0.2
    )
    spectra.save(tmp_path / "s.fits")
    assert smica.Spectra.load(tmp_path / "s.fits").fingerprint() == spectra.fingerprint()
    assert len(sacc.Sacc.load_fits(str(tmp_path / "s.fits")).data) == 3 * 10 + 7 * 4


def test_a_small_patch_needs_wide_bins():
    (maps,) = draw_sky("none", DETECTORS[:1], 128)
    patch = hp.pix2vec(128, np.arange(12 * 128**2))[0] > np.cos(np.radians(8))
    small = survey([maps], DETECTORS[:1], mask=patch)
    with pytest.raises(smica.InputError, match="Widen the `bins`"):
        smica.map_spectra(small, smica.Bins.linear(50, 250, 2))
    spectra = smica.map_spectra(small, smica.Bins.linear(50, 250, 40))
    found = spectra.dl[:, 0, 1] / (spectra.window @ cmb()[: spectra.window.shape[1]]) - 1
    assert np.all(np.abs(found) < 3 * np.sqrt(2 / spectra.bins.modes / patch.mean()))


def test_uneven_noise_is_measured_and_widens_the_errors():
    detectors = [replace(d, noise=3000, depth=25) for d in DETECTORS[:3]]
    variance, fits = detectors[0].variance(np.arange(0.0005, 1, 0.001)), []
    for seed in range(30):
        maps = draw_sky("none", detectors, 128, seed=seed)
        spectra = smica.map_spectra(survey(maps, detectors), smica.Bins.linear(60, 260, 20))
        fits.append(smica.fit(spectra, smica.Model([smica.CMB()])))
    assert spectra.masks.unevenness == pytest.approx(np.sqrt(np.mean(variance**2)), rel=0.02)
    assert spectra.masks.unevenness[0] > 1.25
    assert np.std([pulls(fit.bandpowers) for fit in fits]) == pytest.approx(1, abs=0.1)
    assert np.mean([fit.chi2 / fit.dof for fit in fits]) == pytest.approx(1, abs=0.1)
