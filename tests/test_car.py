"""CAR maps: their pixels and files against pixell, and their spectra against HEALPix's."""

from dataclasses import replace
from functools import cache

import healpy as hp
import numpy as np
import pytest
import yaml
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st
from pixell import curvedsky, enmap

import cobaya_smica as smica
from cobaya_smica.analysis.map_outputs import write_mask
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.maps import harmonics
from cobaya_smica.maps.car import Car
from cobaya_smica.maps.car_file import car_of, wcs_of
from cobaya_smica.maps.grid import vectors_of
from cobaya_smica.maps.grid_array import OnGrid
from cobaya_smica.maps.healpix import Healpix
from cobaya_smica.maps.regrid import regrid

pytestmark = pytest.mark.filterwarnings("ignore::cobaya_smica.BadFitWarning")  # this sky is no CMB
LMAX, BINS = 100, smica.Bins.linear(20, 80, 15)
EDGE = smica.Mask(apodise=15, taper="smooth")


@cache
def alm():
    """T, E and B, which fade out by `LMAX`."""
    m, ell = harmonics.indices(LMAX)
    x, y = np.random.default_rng(0).standard_normal((2, 3, ell.size))
    shape = (ell > 1) * np.exp(-((ell / 50) ** 2)) / (ell + 1)
    return (x + 1j * y * (m > 0)) * shape * [[99], [9], [1]]


@cache
def whole(rings="fejer1"):
    shape, wcs = enmap.fullsky_geometry(res=np.radians(1), variant=rings)
    return curvedsky.alm2map(alm(), enmap.zeros((3, *shape), wcs))


def patch(image):
    return image[..., 25:110, 100:250]


def survey(*maps, channel=None, **options):
    one = smica.MapChannel("a", 143, list(maps), **{"fwhm": 0} | (channel or {}))
    return smica.Survey([one], **{"mask": EDGE, "fields": "TEB", "pixel_window": False} | options)


def spectra(*maps, **options):
    return smica.map_spectra(survey(*maps, **options), BINS).dl


def assert_close(found, expected, tolerance):
    """As a share of the geometric mean of the auto-spectra."""
    autos = np.abs(np.einsum("qii->qi", expected))
    assert np.abs((found - expected) / np.sqrt(autos[:, None] * autos[..., None])).max() < tolerance


@st.composite
def grids(draw):
    """Coarse rectangles anywhere on the sky, whose axes run either way."""
    row, column = draw(st.integers(0, 9)), draw(st.integers(0, 35))
    shape = draw(st.integers(3, 18 - row)), draw(st.sampled_from([5, 20, 35, 36]))
    up, east, shift = (draw(st.sampled_from(x)) for x in ((1, -1), (1, -1), (0, 5)))
    return Car(shape, (up * (10 * row + shift - 90), 10 * column), (36 * up, 36 * east))


@given(grids())
def test_pixels_are_where_astropy_puts_them(grid):
    wcs, pixels = wcs_of(grid), np.arange(grid.size)
    lon, lat = wcs.wcs_pix2world(*np.divmod(pixels, grid.shape[1])[::-1], 0)
    assert vectors_of(grid.places(pixels)) == pytest.approx(hp.ang2vec(lon, lat, True), abs=1e-9)
    assert np.array_equal(grid.holding(grid.places(pixels)), pixels)
    assert car_of(wcs, grid.shape) == grid
    axis = np.array([0.3, -0.5, 0.8])
    expected = vectors_of(grid.places(pixels[4:-3])) @ axis
    assert grid.dipoles()(axis, slice(4, grid.size - 3)) == pytest.approx(expected, abs=1e-6)


@given(grids(), st.integers(0, 99), st.floats(0.1, 2))
def test_holes_and_distances_by_brute_force(grid, seed, reach):
    rng, vectors = np.random.default_rng(seed), vectors_of(grid.places(np.arange(grid.size)))
    centres, radii = rng.uniform([0, -4], [np.pi, 7], (3, 2)), rng.uniform(0.1, 0.7, 3)
    grid.drill(weights := np.ones(grid.size), centres, radii)
    kept = np.all(vectors @ vectors_of(centres).T < np.cos(radii), axis=1)
    assert np.array_equal(weights, kept)
    sky = Car.covering(600, fejer=bool(grid.first[0] % 10))
    masked = sky.places(np.flatnonzero(regrid(weights, grid, sky) == 0))
    nearest = np.arccos(np.minimum((vectors @ vectors_of(masked).T).max(axis=1, initial=-1), 1))
    expected = np.minimum(nearest, reach)
    assert grid.distance_to_masked(kept, reach) == pytest.approx(expected, abs=1e-5)


@settings(max_examples=10)
@given(grids(), st.booleans())
def test_masks_move_between_grids_and_frames(grid, galactic):
    table = Healpix(32, "galactic" if galactic else "equatorial")
    vectors = np.array(hp.pix2vec(32, np.arange(table.size)))
    shape, turn = tuple(3 * n - 2 for n in grid.shape), tuple(3 * n for n in grid.turn)
    fine = replace(grid, shape=shape, turn=turn)
    for target, tolerance in ((grid, 0.09), (fine, 0.03)):
        places = vectors_of(target.places(np.arange(target.size))).T
        expected = (hp.Rotator(coord="CG")(places) if galactic else places)[0] + 2
        found = regrid((vectors[0] + 2).astype(np.float32), table, target)
        assert found == pytest.approx(expected, abs=tolerance)
    back = regrid(found, fine, table, np.nan)
    assert np.nanmax(np.abs(back - vectors[0] - 2)) < 0.05
    assert np.mean(~np.isnan(back)) == pytest.approx(fine.cover, abs=0.01)


@pytest.mark.parametrize("rings", ["fejer1", "cc"])
def test_transforms_are_pixells(rings):
    image = patch(whole(rings))
    grid, flat = car_of(image.wcs, image.shape), np.reshape(np.array(image), (3, -1))
    assert harmonics.to_stokes(alm(), grid) == pytest.approx(flat, abs=1e-8)
    padded = enmap.zeros(whole(rings).shape, whole(rings).wcs)
    patch(padded)[:] = image
    expected = curvedsky.map2alm(padded, lmax=60, method="cyl")
    assert harmonics.from_stokes(flat, 61, grid) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("rings", ["fejer1", "cc"])
def test_spectra_are_those_of_the_same_sky_in_healpix(rings):
    """Under one smooth mask, with the dipole removed and B purified."""
    mask = smica.Mask(latitude=15, apodise=30, taper="smooth")
    expected = spectra(harmonics.to_stokes(alm(), 64), mask=mask, frame="equatorial")
    assert_close(
        spectra(whole(rings) + np.reshape([3000, 0, 0], (3, 1, 1)), mask=mask), expected, 1e-3
    )


def test_the_pixel_window():
    """It takes 12% of the power here. Once it is undone, its isotropic part acts as a beam."""
    image = patch(enmap.apply_window(whole()))
    grid = car_of(image.wcs, image.shape)
    averaged = harmonics.to_stokes(alm(), grid, averaged=True).reshape(image.shape)
    assert np.std(averaged - image) < 5e-3 * np.std(patch(whole()) - image)
    beam = grid.window(grid.lmax, 0)
    smooth = OnGrid(harmonics.to_stokes(harmonics.filtered(alm(), beam), grid), grid)
    expected = spectra(smooth, channel={"beam": beam, "fwhm": None})
    assert_close(spectra(image, pixel_window=True), expected, 1.5e-3)


def write(path, image, **cards):
    enmap.write_map(str(path), image, extra={"BUNIT": "uK"} | cards)
    return path


@pytest.mark.parametrize(
    "form", ["plain", "gzip", "north down", "east right", "iau", "stokes", "key", "kelvin", "4d"]
)
def test_files_as_pixell_writes_them(form, tmp_path):
    image, cards, channel = patch(whole()), {}, {}
    expected, flipped = spectra(image), image * [[[1]], [[1]], [[-1]]]
    image, cards, channel = {
        "north down": (image[:, ::-1], {}, {}),
        "east right": (image[..., ::-1], {}, {}),
        "iau": (flipped, {"POLCCONV": "IAU"}, {}),
        "stokes": (flipped, {"CTYPE3": "STOKES"}, {}),
        "key": (flipped, {}, {"convention": "iau"}),
        "kelvin": ((image / 1e6).astype(np.float32), {"BUNIT": "K_CMB"}, {}),
        "4d": (image[None], {}, {}),
    }.get(form, (image, {}, {}))
    path = write(tmp_path / ("m.fits" + ".gz" * (form == "gzip")), image, **cards)
    assert_close(spectra(path, channel=channel), expected, 1e-4)


def test_a_patch_is_the_whole_sky_under_its_mask(tmp_path):
    """This one lies across RA = 180°, where the whole sky's image is cut."""
    image = enmap.extract_pixbox(whole(), [[25, 300], [110, 450]])
    mask = write(tmp_path / "w.fits", enmap.enmap(smica.make_mask(EDGE, image), image.wcs))
    assert_close(spectra(whole(), mask=mask), spectra(image), 1e-4)
    assert_close(spectra(image, mask=smica.make_mask(mask, image)), spectra(image), 1e-5)


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"}, "not a CAR map"),
        ({"CRVAL2": 30.0}, "parallels"),
        ({"PC1_2": 0.1}, "parallels"),
        ({"CDELT1": -0.7}, "do not divide 360°"),
        ({"CDELT1": -3.0}, "more than once"),
        ({"CRPIX2": 200.0}, "past a pole"),
        ({"CTYPE2": "GLAT-CAR"}, "WCS cards"),
        ({"BUNIT": ""}, "states no unit"),
        ("cut", "cut short"),
        ("one plane", r"planes \(I\) is Stokes Q"),
    ],
)
def test_images_that_cannot_be_used(cards, message, tmp_path):
    path = write(tmp_path / "m.fits", patch(whole())[0 if cards == "one plane" else ...])
    if cards == "cut":
        path.write_bytes(path.read_bytes()[:200_000])
    for key, value in cards.items() if isinstance(cards, dict) else ():
        fits.setval(path, key, value=value)
    with pytest.raises(smica.InputError, match=f"m.fits.*{message}"):
        spectra(path)


def test_limits_of_a_patch():
    with pytest.raises(smica.InputError, match="60′ CAR pixels support an lmax of up to 180"):
        smica.map_spectra(survey(patch(whole())), smica.Bins.linear(20, 200, 20))
    with pytest.raises(smica.InputError, match="sharp edges"):
        spectra(patch(whole()), mask=None)
    with pytest.raises(smica.InputError, match="one nside or CAR geometry"):
        spectra(patch(whole()), patch(whole("cc")))


@cache
def galactic(nside=64):
    rotated = hp.Rotator(coord="CG").rotate_alm(alm())
    return hp.alm2map(rotated, nside, lmax=LMAX - 1)


def two_grids(nside=64, **options):
    channels = [
        smica.MapChannel("a", 100, [galactic(nside)], fwhm=0, frame=options.pop("own", "galactic")),
        smica.MapChannel("b", 143, [whole()], fwhm=0),
    ]
    return smica.Survey(channels, **{"fields": "TEB", "pixel_window": False} | options)


def test_one_sky_in_two_frames_and_grids():
    mask = smica.Mask(latitude=15, apodise=30, taper="smooth")
    dl = smica.map_spectra(two_grids(128, mask=mask), BINS).dl
    for a, b in ((0, 1), (1, 0), (1, 1)):
        assert_close(dl[:, a::2, b::2], dl[:, ::2, ::2], 2e-3)


def test_frames_are_never_guessed(tmp_path):
    mask = smica.make_mask(smica.Mask(latitude=15, apodise=30, taper="smooth"), 64)
    hp.write_map(stated := tmp_path / "w.fits", mask, coord="G")
    with pytest.raises(smica.InputError, match="channel a does not state its frame"):
        two_grids(own=None)
    with pytest.raises(smica.InputError, match="mask: it does not state its frame"):
        two_grids(mask=mask)
    with pytest.raises(smica.InputError, match=r"w.fits: its frame is galactic.*own `frame` key"):
        survey(whole(), mask=stated)
    expected = smica.map_spectra(two_grids(mask=stated, fields="E"), BINS).dl
    given = two_grids(mask=mask, frame="G", fields="E")
    assert_close(smica.map_spectra(given, BINS).dl, expected, 1e-6)
    rotated = spectra(whole(), mask=smica.Mask(file=stated, frame="galactic"), fields="E")
    assert_close(rotated, expected[:, 1:, 1:], 1e-3)


@pytest.mark.parametrize("grid", [None, "healpix"])
def test_component_maps_on_either_grid(grid, tmp_path):
    rng, image = np.random.default_rng(0), patch(whole())[0]
    noisy = [[m + rng.normal(0, 0.1, m.shape) for _ in "ab"] for m in (galactic()[0], image)]
    channels = [
        smica.MapChannel("a", 100, noisy[0], fwhm=0, frame="galactic"),
        smica.MapChannel("b", 143, noisy[1], fwhm=0, mask=EDGE),
    ]
    both = smica.Survey(channels, pixel_window=False, remove_dipole=False)
    found = smica.map_spectra(both, smica.Bins.linear(10, 100, 15))
    _, one = smica.component_maps(both, smica.fit(found, smica.Model([smica.CMB()])), grid=grid)
    one.save(path := str(tmp_path / "cmb.fits"))
    seen = hp.almxfl(alm()[0], one.beam)
    if grid:
        written = hp.read_map(path)
        expected = hp.alm2map(hp.Rotator(coord="CG").rotate_alm(seen), one.grid.nside)
    else:
        written = enmap.read_map(path)
        expected = curvedsky.alm2map(seen, enmap.zeros(written.shape, written.wcs))
    inner = one.mask > 0.99
    assert inner.sum() > 3000
    assert np.std((written - expected)[inner]) < 0.2 * np.std(expected[inner])
    assert smica.correlate(path, galactic()[0] if grid else image, BINS).coefficient.min() > 0.95


@pytest.mark.usefixtures("no_drawing")
def test_simulated_files_give_the_simulations_spectra(tmp_path):
    hp.write_map(tmp_path / "hits.fits", 2 + hp.pix2vec(16, np.arange(3072))[0])
    patch = {"detectors": "b", "car": {"resolution": 60, "dec": [-60, 10], "ra": [150, -100]}}
    patch |= {"hits": "hits.fits", "weighting": "inverse_variance"}
    detectors = [{"name": n, "frequency": 100, "fwhm": 120, "noise": 300} for n in "ab"]
    block = {"sky": "none", "instrument": detectors, "nside": 32, "footprints": [patch]}
    content = {"data": {"simulation": block}, "bins": {"lmin": 20, "lmax": 60, "width": 10}}
    (tmp_path / "a.yaml").write_text(yaml.dump(content))
    Analysis(tmp_path / "a.yaml", tmp_path / "maps").simulate(None)
    direct = Analysis(tmp_path / "a.yaml", tmp_path / "one").spectra()
    read = Analysis(tmp_path / "maps/analysis.yaml", tmp_path / "two").spectra()
    assert_close(read.dl, direct.dl, 1e-4)
    assert read.masks.unevenness == pytest.approx(direct.masks.unevenness, rel=1e-4)
    image = enmap.read_map(str(tmp_path / "maps/map2_b_split1.fits"))
    assert np.degrees(image.box()) % 360 == pytest.approx(np.array([[300, 260.5], [10, 150.5]]))
    (tmp_path / "m.yaml").write_text(
        "data: {channels: [{maps: maps/map2_b_split1.fits}], mask: {apodise: 5}}"
    )
    write_mask(tmp_path / "m.yaml", {}, tmp_path / "w.fits", None, None)
    assert enmap.read_map(str(tmp_path / "w.fits")).shape == image.shape
