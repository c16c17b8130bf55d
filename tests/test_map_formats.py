"""Every form of HEALPix map that healpy reads, and every mark of a missing pixel."""

import bz2
import gzip
import lzma
import zipfile

import healpy as hp
import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st

import cobaya_smica as smica
from cobaya_smica.maps.distance import distance_to_masked
from cobaya_smica.maps.healpix import Healpix
from cobaya_smica.maps.missing import blanks_as_nan
from cobaya_smica.maps.regrid import regrid

NSIDE = 8
PIXELS = np.arange(12 * NSIDE**2)
IQU = np.random.default_rng(0).normal(0, 50, (3, PIXELS.size)).astype(np.float32)
BAD = PIXELS % 37 == 5


def table(columns, kind=fits.BinTableHDU, name=None, **cards):
    hdu = kind.from_columns(columns, name=name)
    hdu.header.update({"ORDERING": "RING", "NSIDE": NSIDE} | cards)
    return hdu


def column(name="T", values=IQU[0], fmt="E", **options):
    return fits.Column(name, fmt, "uK", array=values, **options)


def write(path, *hdus):
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, overwrite=True)
    return path


def read(source, stokes="I", **options):
    """In µK."""
    channel = smica.MapChannel("a", 143, [source], fwhm=0, **options)
    return np.array([channel.read(0, s) * channel.factor(0, s) for s in stokes]).squeeze()


def assert_reads(source, expected=IQU[0], stokes="I", **options):
    np.testing.assert_allclose(read(source, stokes, **options), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"'old sky '", b"old sky   "),
        (b"'old sky '", b"'old sky  "),
        (b"'old sky '", b"1.2.3     "),
        (b"'old sky '", b"'\xe9t\xe9     '"),
        (b"'old sky '", b"          "),
        (b"SURVEY  =", b"survey  ="),
        (b"'RING    '", b"RING      "),
        (b"'uK      '", b"uK        "),
        (b"'uK      '", b"'\xc2\xb5K     '"),
        (b"NSIDE   =                    8", b"NSIDE   =                  8.0"),
        (b"NSIDE   =                    8", b"NSIDE   = '8       '          "),
    ],
)
def test_cards_that_break_the_standard(tmp_path, old, new):
    path = write(tmp_path / "m.fits", table([column()], SURVEY="old sky"))
    whole = path.read_bytes()
    assert old in whole
    path.write_bytes(whole.replace(old, new))
    assert_reads(path)


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zip", "plain as gz", "unpadded", "junk"])
def test_the_content_decides_how_a_file_is_read(tmp_path, form):
    whole = write(path := tmp_path / "m.fits", table([column()])).read_bytes()
    packed = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}
    if form in packed:
        path.write_bytes(packed[form](whole))
    elif form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("m.fits", whole)
    elif form == "plain as gz":
        path = path.rename(tmp_path / "m.fits.gz")
    else:
        path.write_bytes(whole[: 2 * 2880 + IQU[0].nbytes] if form == "unpadded" else whole + b"x")
    assert_reads(path)


def test_tables_of_text_bits_and_scaled_integers(tmp_path):
    path = tmp_path / "m.fits"
    assert_reads(write(path, table([column(fmt="E16.8")], fits.TableHDU)))
    listed = [fits.Column("PIXEL", "I6", array=PIXELS[~BAD]), column("T", IQU[0, ~BAD], "E16.8")]
    assert_reads(write(path, table(listed, fits.TableHDU)), np.where(BAD, np.nan, IQU[0]))
    write(path, table([fits.Column("MASK", "8X", array=BAD.reshape(-1, 8))]))
    assert np.array_equal(smica.make_mask(path, NSIDE), BAD)
    counts = np.round(IQU[0] * 8)
    assert_reads(write(path, table([column("T", counts, "I")], TSCAL1=0.125)), counts / 8)


def test_the_map_need_not_come_first(tmp_path):
    beam = fits.BinTableHDU.from_columns([fits.Column("B_L", "E", array=np.ones(12))])
    pixels = table([column("HITS", np.ones(PIXELS.size)), column("SKY")])
    assert_reads(write(tmp_path / "m.fits", fits.ImageHDU(np.ones((2, 2))), beam, pixels))


def cut_sky(values, name, label="SIGNAL", **cards):
    pixels = PIXELS[~BAD][::-1]
    columns = [fits.Column("PIXEL", "J", array=pixels), column(label, values[pixels])]
    columns += [column(key, np.ones(pixels.size)) for key in ("N_OBS", "SERROR")]
    return table(columns, name=name, INDXSCHM="EXPLICIT", **cards)


def test_stokes_parameters_in_extensions(tmp_path):
    path, expected = tmp_path / "m.fits", np.where(BAD, np.nan, IQU)
    names = ("TEMPERATURE", "Q_POLARISATION", "U_POLARISATION")
    hdus = list(map(cut_sky, IQU, names))
    assert_reads(write(path, *hdus), expected, "IQU")
    assert_reads(write(path, *hdus[::-1]), expected, "IQU")
    assert_reads(write(path, *hdus[1:]), expected[1:], "QU")
    with pytest.raises(smica.InputError, match="Stokes I"):
        read(path)
    assert_reads(write(path, *map(cut_sky, IQU, "ABC", names)), expected, "IQU")
    assert_reads(write(path, *(cut_sky(m, None, POLAR=True) for m in IQU)), expected, "IQU")
    # Three maps that are not said to be polarised may be three frequencies.
    with pytest.raises(smica.InputError, match=r"Stokes Q.*`columns`"):
        read(write(path, *map(cut_sky, IQU, "ABC")), "Q")
    assert_reads(path, expected[::-1], "IQU", columns=["c", "b", "a"])


def test_columns_are_found_by_name_before_place(tmp_path):
    path = tmp_path / "m.fits"
    assert_reads(
        write(path, table(list(map(column, ["Stokes U", "Stokes Q"], IQU)))), IQU[1::-1], "QU"
    )
    assert_reads(write(path, table(list(map(column, "ABC", IQU)))), IQU, "IQU")
    with pytest.raises(smica.InputError, match="Stokes Q"):
        read(write(path, table(list(map(column, ["MAP", "ERROR", "WEIGHT"], IQU)))), "Q")


def marked(values, mark, path):
    """A map with junk in the BAD pixels, and that mark on them."""
    fillers = {"inf": np.inf, "-inf": -np.inf, "1e300": 1e300, "UNSEEN": hp.UNSEEN}
    junk = np.where(BAD, fillers.get(mark, -999), values.astype(float))
    if mark in fillers:
        return junk
    return {
        "numpy": lambda: np.ma.masked_array(junk, BAD),
        "astropy": lambda: Masked(junk * units.uK, BAD),
        "column": lambda: MaskedColumn(junk, mask=BAD),
        "BAD_DATA": lambda: write(path, table([column("T", junk)], BAD_DATA=-999.0)),
        "TNULL": lambda: write(path, table([column("T", junk, "J", null=-999)])),
        "lowest": lambda: write(path, table([column("T", np.where(BAD, -(2**31), junk), "J")])),
        "N_OBS": lambda: write(path, table([column("T", junk), column("N_OBS", ~BAD, "J")])),
        "HITS": lambda: write(
            path,
            table(
                [
                    column(n, hp.reorder(v, r2n=True))
                    for n, v in (("T", junk), ("Hits", 1.0 * ~BAD))
                ],
                ORDERING="NESTED",
            ),
        ),
    }[mark]()


MARKS = "inf -inf 1e300 UNSEEN numpy astropy column BAD_DATA TNULL lowest N_OBS HITS"


@pytest.mark.parametrize("mark", MARKS.split())
def test_marks_of_missing_pixels_in_maps_and_masks(tmp_path, mark):
    path, values = tmp_path / "m.fits", np.round(IQU[0]) + 1000
    source, clean = marked(values, mark, path), np.where(BAD, np.nan, values)
    assert_reads(source, clean)
    assert smica.correlate(source, IQU[1]).coefficient == pytest.approx(
        smica.correlate(clean, IQU[1]).coefficient
    )
    mask = marked(np.ones(PIXELS.size), mark, path)
    mask = smica.Mask(file=path, column="T") if mask is path else mask
    assert np.array_equal(smica.make_mask(mask, NSIDE), ~BAD)


def test_a_column_of_hits_that_was_never_filled_in(tmp_path):
    assert_reads(write(tmp_path / "m.fits", table([column(), column("N_OBS", 0 * PIXELS)])))


def test_quantities_and_lists_carry_their_units():
    assert_reads(IQU * 1e-3 * units.mK, IQU, "IQU")
    assert_reads([IQU[0] * 1e-6 * units.K, IQU[1] * units.uK, IQU[2]], IQU, "IQU")
    assert_reads(np.ma.masked_array(IQU[0] * 1e-6 * units.K, BAD), np.where(BAD, np.nan, IQU[0]))
    assert_reads(IQU[0] * units.def_unit("uK_RJ"), read(IQU[0], unit="uK_RJ"))
    assert_reads(IQU[0] * units.MJy / units.sr, read(IQU[0], unit="MJy/sr"))
    with pytest.raises(smica.InputError, match=r"map 1 of a.*unit"):
        read(IQU[0] * units.m)
    with pytest.raises(smica.InputError, match=r"map 1 of a.*\[I, Q, U\]"):
        read(IQU.T)


@given(st.integers(0, 99), st.sampled_from([0, -9999]), st.sampled_from([0, 1, 10]))
def test_fillers_are_unobserved_and_chance_zeros_are_not(seed, filler, step):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 50, 12 * 32**2).astype(np.float32)
    values = np.round(values / step) * step if step else values
    assert not np.isnan(blanks_as_nan(values.copy())).any()
    blank = np.zeros(values.size, bool)
    blank[hp.query_disc(32, rng.standard_normal(3), 0.9)] = True
    if not step:
        blank[rng.integers(values.size, size=5)] = True
    found = np.isnan(blanks_as_nan(np.where(blank, np.float32(filler), values)))
    # Along a region's edge, rounded values leave some doubt.
    assert np.count_nonzero(found != blank) <= (0.03 * blank.sum() if step else 0)


@given(st.sampled_from([3, 6, 12, 16]), st.sampled_from([5, 8, 12]))
def test_grids_that_do_not_nest(nside, other):
    vectors, target = (np.array(hp.pix2vec(n, np.arange(12 * n**2))) for n in (nside, other))
    moved = regrid(vectors[0].astype(np.float32), Healpix(nside), Healpix(other))
    assert np.abs(moved - target[0]).max() < 1.2 / min(nside, other)
    kept = vectors[0] < 0.5
    expected = np.arccos(np.minimum((vectors.T @ vectors[:, ~kept]).max(axis=1), 1))
    assert distance_to_masked(kept, 1.0) == pytest.approx(np.minimum(expected, 1), abs=1e-6)


def test_spectra_at_an_nside_that_is_no_power_of_two(tmp_path):
    values = np.random.default_rng(0).normal(0, 50, 12 * 12**2)
    path, bins = tmp_path / "m.fits", smica.Bins.linear(2, 24, 1)
    hp.write_map(path, values, column_units="uK", fits_IDL=False)
    survey = smica.Survey([smica.MapChannel("a", 143, [path], fwhm=0)], pixel_window=False)
    expected = hp.anafast(values, lmax=23, iter=0)[2:] * bins.ell * (bins.ell + 1) / (2 * np.pi)
    assert smica.map_spectra(survey, bins).dl[:, 0, 0] == pytest.approx(expected, rel=0.01)
    fits.setval(path, "ORDERING", value="NESTED", ext=1)
    with pytest.raises(smica.InputError, match=r"m.fits.*NESTED.*nside 12"):
        read(path)
