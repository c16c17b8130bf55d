import numpy as np
import pytest
from astropy.io import fits

from cobaya_smica import Bandpass, Channel, InputError
from cobaya_smica.data import emission
from cobaya_smica.data.beams import gaussian_beam, pixel_window, read_beam

BEAM = 1.02 * gaussian_beam(30, 400)  # not 1 at l = 0, as for ACT and SPT


@pytest.mark.parametrize("nside", [32, 128, 512, 2048])
def test_pixel_window_matches_healpix(real_data, nside):
    table = fits.getdata(real_data / "pixel_windows" / f"pixel_window_n{nside:04d}.fits")
    assert pixel_window(nside, 4 * nside + 1) == pytest.approx(table.field(0).ravel(), rel=4e-5)


def test_pixel_window_has_a_limit():
    with pytest.raises(InputError, match="only up to l = 1024"):
        pixel_window(256, 2500)


def test_gaussian_beam_is_the_transform_of_its_profile():
    theta = np.linspace(0, np.radians(2), 4000)
    profile = np.exp(-4 * np.log(2) * (theta / np.radians(0.5)) ** 2) * np.sin(theta)
    legendre = np.polynomial.legendre.Legendre.basis(300)(np.cos(theta))
    assert gaussian_beam(30, 301)[300] == pytest.approx(profile @ legendre / profile.sum(), 1e-4)


@pytest.mark.parametrize("first", [0, 1, 2])
def test_text_beam(tmp_path, first):
    np.savetxt(tmp_path / "b.txt", np.c_[np.arange(400), BEAM, BEAM * 0.01][first:])
    assert read_beam(tmp_path / "b.txt", 2, 400)[2:] == pytest.approx(BEAM[2:])
    with pytest.raises(InputError, match=r"b\.txt: it ends at l = 399"):
        read_beam(tmp_path / "b.txt", 2, 401)


def test_a_window_must_say_whether_it_is_squared(tmp_path):
    np.savetxt(tmp_path / "w.txt", np.c_[: BEAM.size, BEAM], header="ell W_l")
    column = fits.Column("TT_2_TT", "D", array=BEAM)
    fits.BinTableHDU.from_columns([column]).writeto(tmp_path / "w.fits")
    for path in (tmp_path / "w.txt", tmp_path / "w.fits"):
        with pytest.raises(InputError, match="squared: true"):
            read_beam(path, 0, 400)
        assert read_beam(path, 0, 400, squared=False) == pytest.approx(BEAM)


def test_fits_beams(tmp_path):
    def table(name, column, values, form="D"):
        return fits.BinTableHDU.from_columns([fits.Column(column, form, array=values)], name=name)

    table("BEAM", "TEMPERATURE", BEAM).writeto(tmp_path / "bl.fits")
    table("WINDOW", "TT_2_TT", BEAM**2).writeto(tmp_path / "wl.fits")
    rimo = [
        table(f"BEAMWF_{n}X{n}", "NOMINAL", [b], "400D") for n, b in ((100, BEAM**3), (143, BEAM))
    ]
    fits.HDUList([fits.PrimaryHDU(), *rimo]).writeto(tmp_path / "rimo.fits")
    assert read_beam(tmp_path / "bl.fits", 0, 400) == pytest.approx(BEAM)
    assert read_beam(tmp_path / "wl.fits", 0, 400, squared=True) == pytest.approx(BEAM)
    assert read_beam(tmp_path / "rimo.fits", 0, 400, extension="BEAMWF_143X143") == pytest.approx(
        BEAM
    )
    with pytest.raises(InputError, match="Set `extension`"):
        read_beam(tmp_path / "rimo.fits", 0, 400)


@pytest.mark.parametrize(
    ("frequency", "published"),
    [(100, 244.1), (143, 371.74), (217, 483.69), (353, 287.45), (545, 58.04), (857, 2.27)],
)
def test_unit_conversion_matches_planck(real_data, frequency, published):
    file = real_data / "planck_bandpasses" / f"HFI_BANDPASS_F{frequency}_reformat.txt"
    channel = Channel("x", frequency, bandpass=Bandpass(*np.loadtxt(file).T))
    assert emission.intensity_per_kelvin(channel) == pytest.approx(published, rel=2e-3)


def test_thermal_sz_has_its_known_limit_and_null():
    law = emission.law([Channel("a", 1), Channel("b", 217.5)], emission.thermal_sz)
    assert law == pytest.approx([-2, 0], abs=3e-3)
