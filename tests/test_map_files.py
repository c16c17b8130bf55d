"""Maps, masks and beams as users bring them. Each gives the clean file's numbers, or a refusal."""

import gzip

import healpy as hp
import numpy as np
import pytest
import yaml
from astropy.io import fits
from skies import draw_sky

import cobaya_smica as smica
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.simulation.instruments import Detector

NSIDE, FWHM = 32, 120.0
BINS = smica.Bins.linear(4, 64, 10)
PIXELS = np.arange(12 * NSIDE**2)
MASK = (np.abs(hp.pix2ang(NSIDE, PIXELS, lonlat=True)[1]) > 20).astype(float)
MAPS = [m[0].astype(float) for m in next(draw_sky("none", [Detector("a", 143, FWHM, 300)], NSIDE))]


def write(path, values, unit="uK", fmt="D", names=("T",), **cards):
    columns = [
        fits.Column(n, fmt, unit, array=v)
        for n, v in zip(names, np.atleast_2d(values), strict=True)
    ]
    hdu = fits.BinTableHDU.from_columns(columns)
    hdu.header.update({k: v for k, v in ({"ORDERING": "RING"} | cards).items() if v is not None})
    hdu.writeto(path, overwrite=True)
    return path


def measure(first=MAPS[0], mask=MASK, bins=BINS, frequency=143, **options):
    options = options if "beam" in options else {"fwhm": FWHM} | options
    channel = smica.MapChannel("a", frequency, [first], **options)
    return smica.map_spectra(smica.Survey([channel], mask=mask), bins)


CLEAN = measure()


def assert_same(spectra, clean=CLEAN, rel=2e-5):
    assert spectra.dl == pytest.approx(clean.dl, rel=rel)
    assert spectra.fsky == pytest.approx(clean.fsky)


@pytest.mark.parametrize("ordering", ["NESTED", "NEST", "nested", "ring "])
def test_ordering(tmp_path, ordering):
    values = hp.reorder(MAPS[0], r2n=ordering != "ring ") if ordering != "ring " else MAPS[0]
    assert_same(measure(write(tmp_path / "m.fits", values, ORDERING=ordering)))


@pytest.mark.parametrize("blank", [np.nan, hp.UNSEEN, hp.UNSEEN * 1e-6, hp.UNSEEN * 1e3])
def test_missing_pixels_are_masked_and_counted(tmp_path, blank):
    values, holed = MAPS[0].copy(), MASK.copy()
    values[[5, 77, 12000]] = values[MASK == 0] = blank
    holed[[5, 77, 12000]] = 0
    with pytest.warns(UserWarning, match=r"m.fits lacks 3 pixel"):
        spectra = measure(write(tmp_path / "m.fits", values, fmt="E"))
    assert_same(spectra, measure(mask=holed))


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("form", ["float32", "rows of 1024", "gzip", "partial", "wrong NPIX"])
def test_layouts(tmp_path, form, nest):
    values = np.where(MASK, MAPS[0], hp.UNSEEN)
    path = tmp_path / ("m.fits.gz" if form == "gzip" else "m.fits")
    hp.write_map(
        path,
        hp.reorder(values, r2n=True) if nest else values,
        nest=nest,
        dtype=np.float32,
        column_units="uK",
        partial=form == "partial",
        fits_IDL=form == "rows of 1024",
        extra_header=[("NPIX", 1000)] * (form == "wrong NPIX"),
    )
    assert_same(measure(path))


X = 0.0479924 * 143 / 2.7255
RJ = X**2 * np.exp(X) / np.expm1(X) ** 2
UNITS = {"K_CMB": 1e-6, "Kcmb": 1e-6, "K": 1e-6, "mK, thermodynamic": 1e-3, "uK": 1}
UNITS |= {"mK,thermodynamic": 1e-3, "muK": 1, "uK_RJ": RJ, "MJy/sr": 1e-6 * RJ * 0.0307236 * 143**2}


@pytest.mark.filterwarnings("ignore:channel a is in")
@pytest.mark.parametrize("unit", UNITS)
def test_units(tmp_path, unit):
    assert_same(measure(write(tmp_path / "m.fits", MAPS[0] * UNITS[unit], unit)))
    assert_same(measure(write(tmp_path / "m.fits", MAPS[0] * UNITS[unit], ""), unit=unit))


def test_intensity_is_converted_over_the_bandpass(tmp_path, real_data):
    band = smica.Bandpass(
        *np.loadtxt(real_data / "planck_bandpasses/HFI_BANDPASS_F143_reformat.txt").T
    )
    path = write(tmp_path / "m.fits", MAPS[0] * 371.74e-6, "MJy/sr")
    assert_same(measure(path, bandpass=band), rel=2e-3)
    assert_same(measure(path, conversion=371.74))
    with pytest.warns(UserWarning, match="no `bandpass`"):
        measure(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ORDERING": None}, "ORDERING"),
        ({"unit": ""}, "no unit.*`unit`"),
        ({"unit": "counts"}, "unknown.*`unit`"),
        ({"unit": "mK"}, "`unit`"),
        ({"unit": "nK"}, "`unit`"),
        ({"NSIDE": 64}, "NSIDE is 64"),
    ],
)
def test_bad_headers_are_refused(tmp_path, options, message):
    with pytest.raises(smica.InputError, match=f"m.fits.*{message}"):
        measure(write(tmp_path / "m.fits", MAPS[0], **options))


def test_monopole_dipole_and_calibration(tmp_path):
    dipole = 3362 * hp.ang2vec(264.0, 48.3, lonlat=True) @ hp.pix2vec(NSIDE, PIXELS)
    assert_same(measure(MAPS[0] + dipole + 5e4), rel=1e-4)
    assert_same(measure(MAPS[0] + 2.7255e6), rel=2e-3)
    assert_same(measure(MAPS[0] / 1.02, calibration=1.02))


@pytest.mark.parametrize("form", ["uint8", "boolean", "finer", "255"])
def test_masks_keep_their_sky_fraction(tmp_path, form):
    values = hp.ud_grade(MASK, 512) if form == "finer" else MASK * (255 if form == "255" else 1)
    values = values.astype(bool if form == "boolean" else np.uint8)
    assert_same(
        measure(mask=write(tmp_path / "w.fits", values, "", "L" if form == "boolean" else "B"))
    )


def test_a_coarser_mask(tmp_path):
    coarse = np.round(hp.ud_grade(MASK, 8))
    assert measure(mask=write(tmp_path / "w.fits", coarse)).fsky == pytest.approx(coarse.mean())


def test_a_mask_of_several_columns(tmp_path):
    path = write(tmp_path / "w.fits", [0 * MASK, MASK], names=("GAL020", "GAL070"))
    assert_same(measure(mask=smica.Mask(file=path, column="gal070")))
    with pytest.raises(smica.InputError, match=r"w.fits.*GAL020, GAL070.*column"):
        measure(mask=path)
    with pytest.raises(smica.InputError, match="keeps no pixel"):
        measure(mask=smica.Mask(file=path, column="GAL020"))
    with pytest.raises(smica.InputError, match="not a mask"):
        measure(mask=write(path, MAPS[0]))


@pytest.mark.parametrize("card", [{"COORDSYS": "C"}, {"SKYCOORD": "Ecliptic"}])
def test_frames_must_agree(tmp_path, card):
    path = write(tmp_path / "m.fits", MAPS[0], COORDSYS="GALACTIC")
    assert_same(measure(path, write(tmp_path / "w.fits", MASK, COORDSYS="G")))
    with pytest.raises(smica.InputError, match=r"w.fits.*frame.*m.fits.*`mask`"):
        measure(path, write(tmp_path / "w.fits", MASK, **card))


def test_one_map_as_both_splits(tmp_path):
    first, copy = (write(tmp_path / name, MAPS[0]) for name in ("a.fits", "b.fits"))
    for second, message in ((first, "given twice"), (copy, "a copy of")):
        with pytest.raises(smica.InputError, match=f"{second.name}.*{message}.*`maps`"):
            smica.map_spectra(
                smica.Survey([smica.MapChannel("a", 143, [first, second], fwhm=FWHM)]), BINS
            )


@pytest.mark.parametrize("form", ["image", "text", "cut", "cut header", "cut gzip", "cut block"])
def test_broken_files(tmp_path, form):
    path = write(tmp_path / "m.fits", MAPS[0])
    whole = path.read_bytes()
    if form == "image":
        fits.writeto(path, np.zeros((10, 10)), overwrite=True)
    elif form == "cut gzip":
        (path := tmp_path / "m.fits.gz").write_bytes(gzip.compress(whole)[:30000])
    else:
        ends = {"cut": 50000, "cut header": 3000, "cut block": 2880 * 10}
        path.write_bytes(whole[: ends[form]] if form in ends else b"1 2 3\n")
    with pytest.raises(smica.InputError, match=r"m.fits.*(image|whole FITS|cut short)"):
        measure(path)


def test_limits_of_lmax():
    with pytest.raises(smica.InputError, match=r"up to 96.*`lmax`"):
        measure(bins=smica.Bins.linear(4, 104, 10))
    with pytest.raises(smica.InputError, match=r"from l = 5[0-9].*`lmax`"):
        measure(fwhm=540)


BEAM = hp.gauss_beam(np.radians(FWHM / 60), 140)


@pytest.mark.parametrize("form", ["from 0", "from 2", "short", "first column", "RIMO", "squared"])
def test_beam_files(tmp_path, form):
    path, options = tmp_path / "b.fits", {}
    if form.startswith(("from", "short")):
        rows = np.c_[:141, BEAM, 0 * BEAM][
            {"from 0": slice(None), "from 2": slice(2, None), "short": slice(64)}[form]
        ]
        np.savetxt(path := tmp_path / "b.txt", rows)
    elif form == "RIMO":
        hdus = [
            fits.BinTableHDU.from_columns(
                [fits.Column("NOMINAL", "141D", array=[BEAM**power])], name=name
            )
            for name, power in (("BEAMWF_100X100", 2), ("BEAMWF_143X143", 1))
        ]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
        options = {"extension": "BEAMWF_143X143"}
    else:
        options = {"squared": form == "squared"}
        write(path, [BEAM ** (1 + options["squared"]), 0 * BEAM], names=("TT_2_TT", "TT_2_EE"))
    assert_same(measure(beam=smica.Beam(path, **options)), rel=2e-3 if form == "short" else 2e-5)


def test_a_beam_is_used_as_it_is_and_must_reach_lmax(tmp_path):
    assert measure(beam=0.9 * BEAM).dl == pytest.approx(CLEAN.dl / 0.81)
    np.savetxt(tmp_path / "b.txt", np.c_[:50, BEAM[:50]])
    with pytest.raises(smica.InputError, match=r"b.txt.*ends at l = 49"):
        measure(beam=tmp_path / "b.txt")


@pytest.mark.parametrize(
    ("data", "channel", "message"),
    [
        ({"mask": {"latitud": 20}}, {}, "latitud.*'latitude'"),
        ({"mask": {"latitude": 20, "apodise": 120}}, {}, "degrees"),
        ({}, {"fsky": 0.5}, "comes from the mask"),
        ({}, {"fwhm": None}, "`beam` or its `fwhm`"),
        ({}, {"maps": ["nowhere.fits"]}, "nowhere.fits: no such file"),
        ({"fields": "E"}, {}, "Stokes Q"),
    ],
)
def test_faults_in_an_analysis_file(tmp_path, data, channel, message):
    write(tmp_path / "m.fits", MAPS[0])
    channel = {"name": "a", "frequency": 143, "maps": "m.fits", "fwhm": FWHM} | channel
    content = {"data": {"channels": [channel]} | data, "bins": {"lmin": 4, "lmax": 64, "width": 10}}
    (tmp_path / "a.yaml").write_text(yaml.dump(content))
    with pytest.raises(smica.InputError, match=f"a.yaml.*{message}"):
        Analysis(tmp_path / "a.yaml", tmp_path / "out").run("spectra")


def test_the_sign_of_u_and_the_efficiency(tmp_path):
    (maps,) = next(draw_sky("none", [Detector("a", 143, FWHM, 30)], NSIDE, splits=1, fields="TEB"))
    names = ("I_STOKES", "Q_STOKES", "U_STOKES")

    def polarised(source, **options):
        channel = smica.MapChannel("a", 143, [source], fwhm=FWHM, **options)
        return smica.map_spectra(smica.Survey([channel], mask=MASK, fields="TE"), BINS)

    flipped = maps * [[1], [0.9], [-0.9]]
    path = write(tmp_path / "m.fits", flipped, names=names, POLCCONV="IAU")
    assert_same(polarised(path, efficiency=0.9), polarised(maps), rel=2e-4)
    assert_same(polarised(write(path, maps, names=names, POLCCONV="COSMO")), polarised(maps))
