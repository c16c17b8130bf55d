import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from cobaya_smica import InputError
from cobaya_smica.maps.catalogue import read_catalogue, unit_vectors

PLACES = unit_vectors(np.array([187.5, 15.0]), np.array([-0.5, 30.25]), None, None)


def read(tmp_path, text, radius=None):
    (tmp_path / "sources").write_text(text, encoding="utf-8")
    return read_catalogue(tmp_path / "sources", "equatorial", radius)


@pytest.mark.parametrize(
    "text",
    [
        "ra dec radius[']\n187.5 -0.5 15\n15 30.25 15\n",
        "ra_h dec radius'\n12.5 -0.5 15\n1 30.25 15\n",
        "# ra dec radius\n# made by me\n187.5 -0.5 0.25\n15 30.25 0.25\n",
        "|   ra |   dec |radius|\n|double| double|double|\n|  deg |   deg |arcmin|\n"
        "  187.5    -0.5     15 \n     15   30.25     15 \n",
        'ra dec radius["]\n187.5 -0.5 900\n15 30.25 900\n',
        "ra_deg,dec_deg,radius_arcmin,note\n187.5,-0.5,15,\n15,30.25,15,bright\n",
        "name,ra,dec,radius\nCrab #2,187.5,-0.5,0.25\nÉ 1,15,30.25,0.25\n",
        "NAME\tRA\tDEC\tradius\nPCCS2 030 G1.0\t187.5\t-0.5\t.25\nPCCS2 030 G3\t15\t30.25\t.25\n",
        "ra dec radius\n12:30:00 -00:30:00 0.25\n01:00:00 +30:15:00 0.25\n",
        "ra[deg] dec radius\n187:30:00 -00:30:00 0.25\n15:00:00 +30:15:00 0.25\n",
        "RA\tDec\tradius\n12 30 00\t-00 30 00\t0.25\n01 00 00\t+30 15 00\t0.25\n",
        "RA (J2000),Dec (J2000),radius\n12h30m00s,−0°30′00″,0.25\n1h00m00s,30°15′00″,0.25\n",
        '_RAJ2000|RAJ2000|DEJ2000|radius\ndeg|"h:m:s"|"d:m:s"|arcmin\n---|---|---|---\n'
        "187.5|12 30 00|-00 30 00|15\n15.0|01 00 00|+30 15 00|15\n",
    ],
)
def test_catalogues_as_people_save_them(tmp_path, text):
    places, radii = read(tmp_path, text)
    assert places == pytest.approx(PLACES)
    assert radii == pytest.approx(0.25)


@pytest.mark.parametrize("name", ["c.ecsv", "c.fits", "coordinates.ecsv"])
def test_stated_units_are_honoured(tmp_path, name):
    ra, dec = np.radians([187.5, 15]), np.radians([-0.5, 30.25])
    table = Table({"RA": ra, "DEC": dec, "radius": [15, 15]}, units=["rad", "rad", "arcmin"])
    if name.startswith("coordinates"):
        table = Table({"place": SkyCoord(ra, dec, unit="rad").galactic, "radius": table["radius"]})
    table.write(tmp_path / name)
    places, radii = read_catalogue(tmp_path / name, "equatorial", None)
    assert places == pytest.approx(PLACES)
    assert radii == pytest.approx(0.25)


@given(st.integers(0, 999), st.sampled_from([(np.pi / 180, np.pi / 180), (1 / 15, 1)]))
def test_radians_and_hours_are_not_taken_for_degrees(tmp_path, seed, scales):
    places = np.random.default_rng(seed).uniform([0, -90], [360, 90], (30, 2)) * scales
    with pytest.raises(InputError, match=r"may be in (radians|hours)"):
        read(tmp_path, "ra dec\n" + "\n".join(f"{a} {d}" for a, d in places), 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x y radius\n1 2 3\n", "no positions. Its columns are 'x', 'y', 'radius'"),
        ("ra dec radius[pix]\n10 20 3\n", "not a known angle"),
        ("ra (B1950),dec (B1950),radius\n10,20,3\n", "not a known angle"),
        ("ra[rad] dec[rad] radius\n1 1 0.01\n", "unit of the radii"),
        ("ra dec radius\n12:30:00 1 1\n12.5 1 1\n", "line 3 has '12.5'"),
        ("ra,dec,radius\n,20,1\n10,20,1\n11,21,1\n", "line 2 has an empty cell"),
        ("name,ra,dec,radius\na,10,20,1\nb,10,20,1\nTotal,20,40,2\n", "line 4 is a row of totals"),
        ("ra RA dec radius\n10 11 20 1\n", "differ"),
    ],
)
def test_unclear_catalogues_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
