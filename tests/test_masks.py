import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from skies import command

import cobaya_smica as smica
from cobaya_smica.maps import pixels
from cobaya_smica.maps.catalogue import read_catalogue
from cobaya_smica.maps.distance import distance_to_masked
from cobaya_smica.maps.masks import effective_fsky

NSIDE = 64
LON, LAT = hp.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True)
VECTORS = hp.ang2vec(LON, LAT, lonlat=True)


def degrees_from(lon, lat):
    return np.degrees(np.arccos(np.clip(VECTORS @ hp.ang2vec(lon, lat, lonlat=True), -1, 1)))


@given(st.sampled_from([1, 4, 16, 32]), st.floats(0, 0.3), st.floats(0.02, 1), st.integers(0, 99))
def test_distances_are_those_of_a_full_search(nside, share, reach, seed):
    vectors = np.transpose(hp.pix2vec(nside, np.arange(12 * nside**2)))
    rng = np.random.default_rng(seed)
    kept = (vectors @ rng.standard_normal(3) < 1.2) & (rng.uniform(size=len(vectors)) > share**4)
    cosines = (vectors @ vectors[~kept].T).max(axis=1, initial=-1)
    expected = np.minimum(np.arccos(np.minimum(cosines, 1)), reach)
    assert distance_to_masked(kept, reach) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("nside", [8, 256])
def test_regrading_and_directions_match_healpy(nside):
    values = np.random.default_rng(0).uniform(size=LON.size).astype(np.float32)
    assert np.abs(pixels.regrade(values, nside) - hp.ud_grade(values, nside)).max() < 1e-6
    assert (
        np.abs(pixels.directions(nside) - hp.pix2vec(nside, np.arange(12 * nside**2))).max() < 2e-6
    )


def test_latitude_cuts():
    assert smica.make_mask(smica.Mask(latitude=30), NSIDE).mean() == pytest.approx(0.5, abs=0.01)
    taper = smica.make_mask(smica.Mask(latitude=20, apodise=20, taper="cosine"), NSIDE)
    expected = np.sin(np.pi / 2 * np.clip(np.abs(LAT) / 20 - 1, 0, 1)) ** 2
    assert np.abs(taper - expected).max() < 1e-5
    assert effective_fsky(taper) == pytest.approx(
        np.mean(expected**2) ** 2 / np.mean(expected**4), rel=1e-5
    )
    turned = smica.make_mask(smica.Mask(latitude=30), NSIDE, "equatorial")
    assert turned[hp.ang2pix(NSIDE, [192.9, 266.4], [27.1, -28.9], lonlat=True)].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        ("GLON GLAT\n40 30\n200 -60\n", None),
        ("name,class,type,b,l\nPKS 1,QSO,flat,30,40\nPKS 2,QSO,flat,-60,200\n", "galactic"),
        ('name;GLON;GLAT\n-;deg;deg\n"M 1; Crab #2";40;30\n"b";200;-60\n', None),
        ("# RA [deg]  DEC [deg]\n257.4306 19.3145\n41.5745 -18.1479\n", "galactic"),
    ],
)
def test_holes_from_a_catalogue(tmp_path, text, frame):
    if "RA" in text:
        places = hp.Rotator(coord="GC")([40, 200], [30, -60], lonlat=True).T % [360, 1e9]
        text = text.splitlines()[0] + "".join(f"\n{a} {d - 1e9 * (d > 90)}" for a, d in places)
    (tmp_path / "sources.txt").write_text(text)
    mask = smica.make_mask(smica.Mask(catalogue=tmp_path / "sources.txt", radius=5), NSIDE, frame)
    distance = np.minimum(degrees_from(40, 30), degrees_from(200, -60))
    assert np.all((mask == 0) == (distance < 5), where=np.abs(distance - 5) > 0.02)


@pytest.mark.parametrize(
    "text",
    [
        "ra dec radius\n45 30 0.25\n",
        "# ra [h]  dec [deg]  radius [arcmin]\n3 30 15\n",
        'RA (hours),"Dec (deg)","Radius (arcsec)"\n3,30,900\n',
        "name ra dec radius\n- deg rad arcmin\n--- --- --- ---\nM1 45 0.5235987756 15\n",
        "ra;dec;radius\n[deg];[deg];[arcmin]\n\n45;30;15\n",
        None,
    ],
)
def test_a_catalogue_may_state_its_units(tmp_path, text):
    path = tmp_path / ("sources.txt" if text else "sources.fits")
    if text:
        path.write_text(text)
    else:
        columns = [("RA", "degrees", 45), ("DEC", None, 30), ("RADIUS", "arcmin", 15)]
        fits.BinTableHDU.from_columns(
            [fits.Column(name, "D", unit, array=[value]) for name, unit, value in columns]
        ).writeto(path)
    (centre,), (radius,) = read_catalogue(path, "equatorial", None)
    assert [*centre, radius] == pytest.approx([*hp.ang2vec(45, 30, lonlat=True), 0.25])


def test_radii_of_an_unclear_unit_are_refused(tmp_path):
    (path := tmp_path / "sources.txt").write_text("# Radii are in arcmin\nl b radius\n45 30 15\n")
    with pytest.raises(smica.InputError, match=r"sources.txt.*radius \[arcmin\]"):
        read_catalogue(path, None, None)
    assert read_catalogue(path, None, 0.25)[1] == [0.25]


def test_the_recipe_of_umilta(tmp_path):
    """A union of source masks, and a Galactic one that is smoothed, thresholded and apodised."""
    galaxy = np.abs(LAT) > 25 + 8 * np.sin(np.radians(20 * LON))
    columns = [galaxy, degrees_from(0, 80) > 3, degrees_from(90, -70) > 3]
    hp.write_map(
        tmp_path / "m.fits",
        columns,
        dtype=np.uint8,
        column_names=["GAL", "F100", "F143"],
        coord="G",
    )
    (tmp_path / "mask.yaml").write_text(
        "mask:\n- {file: m.fits, column: GAL, smooth: 10, keep: 0.62, apodise: 4}\n"
        "- {file: m.fits, column: [F100, F143], apodise: 4}\n"
    )
    done = command("mask", tmp_path / "mask.yaml", "-o", tmp_path / "out.fits")
    mask, header = hp.read_map(tmp_path / "out.fits", h=True)
    assert (mask > 0).mean() == pytest.approx(0.62 - 2 * np.sin(np.radians(1.5)) ** 2, abs=0.002)
    assert f"{np.mean(mask**2) ** 2 / np.mean(mask**4):.3f}" in done.stdout
    assert dict(header)["COORDSYS"] == "G"
    assert (tmp_path / "out.png").stat().st_size > 10_000
    # A Gaussian taper is a half at half its FWHM.
    assert mask[np.abs(degrees_from(0, 80) - 4.7) < 0.2].mean() == pytest.approx(0.5, abs=0.06)
    assert (
        "overwritten"
        in command("mask", "--latitude", 20, "--nside", 8, "-o", tmp_path / "out.fits").stderr
    )
