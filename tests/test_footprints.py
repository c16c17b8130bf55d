"""Channels that see different sky or have uneven depth, and holes that are filled."""

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pixell import enmap
from skies import fiducial

import cobaya_smica as smica
from cobaya_smica.covariance.unshared import unshared_power
from cobaya_smica.covariance.whitening import entries, unit_entries
from cobaya_smica.maps import harmonics
from cobaya_smica.maps.hits import Hits
from cobaya_smica.model.observation import Observation
from cobaya_smica.sky.shapes import dl_factor

NSIDE, BINS = 32, smica.Bins.linear(15, 60, 15)
X, Y, Z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
HITS = np.exp(-4 * (1 - X))
CAP = np.clip(X / 0.4, 0, 1) ** 2


def measure(channels, bins=BINS, **options):
    channels = [
        smica.MapChannel(str(i), 100 + i, list(c.pop("maps")), **{"fwhm": 0} | c)
        for i, c in enumerate(channels)
    ]
    plain = {"pixel_window": False, "remove_dipole": False, "check_units": False}
    return smica.map_spectra(smica.Survey(channels, **plain | options), bins)


def whitened_variances(spectra, total, deviations):
    """``[bin, direction]``: the eigenvalues of the covariance of ``deviations[sky, bin, a, b]``,
    over the one that a fit would take. It is at the sky plus noise `total`.
    """
    covariance = Observation(spectra, "coadded", 0).covariance
    whitening = covariance.weights(covariance.effective(total), 0.0).whitening
    each = whitening.jacobian(unit_entries(total.shape[1]))
    white = np.einsum("qme,sqe->qsm", each, deviations[:, :, *entries(total.shape[1])[:2]])
    found = white.mT @ white / len(deviations) / covariance.scatter[:, None, None]
    return np.linalg.eigvalsh(found)


def white_level(spectra):
    """The D_l of pixels of unit variance."""
    return spectra.window @ dl_factor(np.arange(spectra.window.shape[1])) * 4 * np.pi / X.size


def many_skies(channels, **options):
    """The spectra of the first of some skies, and ``[sky, bin, a, b]`` of all.

    Twenty at a time are the splits of one survey, which shares the work on the masks.
    """
    found = []
    for first in range(0, len(channels[0]["maps"]), 20):
        dl = measure([c | {"maps": c["maps"][first : first + 20]} for c in channels], **options).dl
        found += list(np.einsum("qasbs->sqab", dl.reshape(len(dl), *2 * (len(channels), 20))))
    return measure([c | {"maps": c["maps"][:1]} for c in channels], **options), np.array(found)


def test_every_combination_of_spectra_under_partly_shared_masks():
    """The sky is 400 times the noise, so differences of spectra are set by the masks alone."""
    rng, masks = np.random.default_rng(0), [CAP, CAP, np.clip((X + Y) / 0.5 + 0.5, 0, 1) ** 2]
    sky = 20 * rng.standard_normal((60, X.size), np.float32)
    channels = [{"maps": sky + rng.standard_normal(sky.shape), "mask": m} for m in masks]
    spectra, dl = many_skies(channels)
    total = white_level(spectra)[:, None, None] * (400 + np.eye(3))
    found = whitened_variances(spectra, total, dl - dl.mean(axis=0))
    assert found.mean() == pytest.approx(1, abs=0.1)
    assert 0.35 < found.min() < found.max() < 2  # what chance gives for 6 spectra of 60 skies


def test_masks_that_share_no_sky_have_no_cross_spectrum():
    rng = np.random.default_rng(1)
    cl = fiducial("TT", 96) / np.maximum(dl_factor(np.arange(96)), 1)
    m, ell = harmonics.indices(96)
    x, y = rng.standard_normal((2, ell.size)) * np.sqrt(cl[ell] / (1 + (m > 0)))
    maps = harmonics.to_stokes((x + 1j * y * (m > 0))[None], NSIDE) + rng.normal(
        0, 9, (2, 2, X.size)
    )
    masks = CAP, np.clip(-X / 0.4, 0, 1) ** 2
    both = measure([{"maps": pair, "mask": m} for pair, m in zip(maps, masks, strict=True)])
    assert np.array_equal(both.present, np.tile(np.eye(2), (3, 1, 1)))
    joint, *each = (
        smica.fit(spectra, smica.Model([smica.CMB()])).bandpowers
        for spectra in (both, both.select("0"), both.select("1"))
    )
    assert joint.dl == pytest.approx(np.mean([one.dl for one in each], axis=0), rel=0.01)
    assert joint.sigma / joint.fiducial == pytest.approx(
        each[0].sigma / each[0].fiducial / 2**0.5, rel=0.03
    )


def test_the_covariance_of_many_masks_is_saved_and_cut(tmp_path):
    rng = np.random.default_rng(2)
    maps = rng.normal(0, 50, X.size) + rng.normal(0, 9, (24, 1, X.size))
    masks = [CAP * (1 + k * Z / 4) for k in range(4)]
    spectra = measure([{"maps": m, "mask": masks[i % 4]} for i, m in enumerate(maps)])
    spectra.save(tmp_path / "s.fits")
    assert smica.Spectra.load(tmp_path / "s.fits").fingerprint() == spectra.fingerprint()
    total = white_level(spectra)[:, None, None] * (2500 + 81 * np.eye(24))
    for some, own in ((spectra, total), (spectra.cut(30).select(["1", "2"]), total[1:, :2, :2])):
        found = whitened_variances(some, own, some.dl[None] - own)
        assert found.mean() == pytest.approx(1, abs=0.15 if some is spectra else 0.9)


@pytest.mark.parametrize("weighting", ["uniform", "inverse_variance"])
def test_hits_give_the_scatter_of_maps_without_splits(weighting):
    rng, hits = np.random.default_rng(3), 1 / (1 + 15 * np.clip(3 * Z, 0, 1) ** 2 * (Y > 0))
    sky = rng.standard_normal((80, X.size), np.float32)
    channels = [{"maps": sky + rng.standard_normal(sky.shape) / hits**0.5} for _ in range(3)]
    spectra, dl = many_skies([c | {"hits": hits} for c in channels], mask=CAP, weighting=weighting)
    weights = CAP * (hits if weighting != "uniform" else 1)
    assert spectra.fsky == pytest.approx(np.mean(weights**2) ** 2 / np.mean(weights**4), rel=1e-4)
    noise = np.average(1 / hits, weights=weights**2)
    total = white_level(spectra)[:, None, None] * (1 + noise * np.eye(3))
    found = whitened_variances(spectra, total, dl - total)
    assert found.mean() == pytest.approx(1, abs=0.1)
    blind = measure([{"maps": c["maps"][:1]} for c in channels], mask=weights)
    error = whitened_variances(blind, total, dl - total).mean() / found.mean()
    assert (error > 1.5) == (weighting == "uniform")


@given(st.integers(0, 99), st.integers(3, 9), st.floats(-3, 6))
def test_the_unshared_power_of_a_model_is_its_noise(seed, size, decades):
    noise = np.random.default_rng(seed).uniform(1, 3, size)
    assert unshared_power((10**decades + np.diag(noise))[None])[0] == pytest.approx(noise, rel=0.03)


def test_foregrounds_that_lie_where_the_noise_is_high():
    rng = np.random.default_rng(4)
    size = 1e3 / HITS**0.25
    maps = size * rng.standard_normal(X.size) + rng.standard_normal((2, X.size)) / HITS**0.5
    found = measure([{"maps": maps, "hits": HITS}], smica.Bins.linear(40, 90, 25), mask=CAP)
    expected = np.average(size**2, weights=CAP**4 / HITS) / np.average(size**2, weights=CAP**2)
    assert expected > 1.15
    assert found.masks.contrast == pytest.approx(expected, abs=0.07)


def test_each_split_has_its_own_inverse_variances(tmp_path):
    """They are per pixel, so a CAR map of even depth has less of them towards the poles."""
    shape, wcs = enmap.band_geometry(np.radians([-75, 0]), res=np.radians(2))
    area, ra = enmap.pixsizemap(shape, wcs), enmap.posmap(shape, wcs)[1]
    maps = list(enmap.enmap(np.random.default_rng(5).standard_normal((2, 3, *shape)), wcs))
    mask = smica.make_mask(smica.Mask(apodise=20), maps[0])
    assert measure([{"maps": maps, "hits": area}], mask=mask).masks.unevenness == 1
    for name, sign in (("a", 1), ("b", -1)):
        planes = enmap.enmap([area, *2 * [area / (1 + sign * np.cos(ra) / 2)]], wcs)
        enmap.write_map(str(tmp_path / f"{name}.fits"), planes)
    for names, square in (("aa", 1 + 1 / 8), ("ab", 1 - 1 / 8)):
        hits = [tmp_path / f"{name}.fits" for name in names]
        found = measure([{"maps": maps, "hits": hits}], mask=mask, fields="TE").masks
        assert found.unevenness**2 == pytest.approx([1, square], rel=1e-3)


def test_hits_that_cannot_be_used(tmp_path):
    maps = np.random.default_rng(6).standard_normal((2, X.size))
    hp.write_map(path := tmp_path / "h.fits", [maps[0], HITS], column_names=["A", "B"])
    for keys, message in (
        ({"weighting": "inverse_variance"}, "channel 0: it has no `hits`"),
        ({"hits": [HITS] * 3}, "one for each of its `maps`"),
        ({"hits": path}, r"h.fits: it has several columns \(A, B\).*`hits:"),
        ({"hits": Hits(path, "A")}, "h.fits: it is negative"),
    ):
        with pytest.raises(smica.InputError, match=message):
            measure([{"maps": maps} | keys])
    with pytest.warns(UserWarning, match=f"lacks {np.sum(Z > 0.9)} pixel"):
        measure([{"maps": maps, "hits": HITS * (Z <= 0.9)}])


def test_filled_holes_hide_sources_and_leak_little_e_into_b(tmp_path):
    """Against the B modes of the same sky with no sources, which are 1/300 of its E modes."""
    rng, (m, ell), beam = np.random.default_rng(7), harmonics.indices(384), hp.gauss_beam(0.02, 383)
    cl = np.array([fiducial(x, 384) for x in ("EE", "BB")]) * beam**2
    x, y = rng.standard_normal((2, 2, ell.size)) * np.sqrt(cl[:, ell] / dl_factor(ell + 1e-9) / 2)
    sky = harmonics.to_stokes((x + 1j * y * (m > 0)) * (ell > 1), 128)
    places = np.column_stack(
        [rng.uniform(0, 360, 150), np.degrees(np.arcsin(rng.uniform(-1, 1, 150)))]
    )
    np.savetxt(tmp_path / "s.txt", places, header="lon lat")
    holes = {"catalogue": tmp_path / "s.txt", "radius": 0.9}
    bright = np.where(smica.make_mask(smica.Mask(**holes), 128), sky, 1e3)
    cut, bins = smica.Mask(latitude=20, apodise=15, taper="smooth"), smica.Bins.linear(30, 180, 50)

    def bb(maps, *masks):
        channel = {"maps": [maps], "beam": beam, "fwhm": None}
        return measure([channel], bins, mask=[cut, *masks], fields="B").dl

    assert bb(bright, smica.Mask(**holes, fill=True)) == pytest.approx(bb(sky), rel=0.02)
    with pytest.raises(smica.InputError, match=r"radius of.*limit is 1.5°"):
        bb(bright, smica.Mask(latitude=20.5, fill=True))
