import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cobaya_smica import InputError
from cobaya_smica.data.tables import ELL_NAMES, by_multipole, read_table
from cobaya_smica.data.template import read_template


def read(tmp_path, text, named="TT"):
    (tmp_path / "table").write_bytes(text.encode())
    ell, values = read_table(tmp_path / "table").pair(ELL_NAMES, ("TT",), named=named)
    return by_multipole(ell, values, 2, 5)[2:].tolist()


@given(
    delimiter=st.sampled_from([",", ", ", ";", "\t", " ", "   "]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    start=st.sampled_from(["", "\ufeff", "# a b c\n", "Spectra of 2018\n\n"]),
    hashed=st.sampled_from(["", "#", "# "]),
    order=st.permutations(range(3)),
    rows=st.permutations([("2", "1.5", "7"), ("3.0", "-2e-3", "8"), ("4", "3", "9")]),
)
def test_any_layout_gives_the_same_column(tmp_path, delimiter, newline, start, hashed, order, rows):
    lines = [delimiter.join(row[i] for i in order) for row in [("ell", "TT", "EE"), *rows]]
    assert read(tmp_path, start + hashed + newline.join(lines)) == [1.5, -0.002, 3]


@pytest.mark.parametrize(
    "text",
    [
        "2 1.5\n3 2.5\n4 3.5",
        "2\t\t1.5\n3\t\t2.5\n4 \t3.5",
        "l,TT,note\n2,1.5,checked\n3,2.5,ok\n4,3.5,ok",
        "l\tTT\nm\tl\n2\t1,5\n3\t2,5\n4\t3,5",
        "L;tt\n2;1,5\n3;2,5\n4;3,5\n;\n",
        '"l","TT [uK^2]",\n"2","1.5",\n"3","2.5",\n"4","3.5",\n',
        "# l  TT (uK^2)  EE (uK^2)\n# -  uK2 uK2\n2 1.5 0 # low\n3 2.5 0\n4 3.5 0\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("l TT\n2 1\n3 1\n", "ends at l = 3"),
        ("l TT\n2 1\n4 1\n", "l = 3 has no row"),
        ("l TT\n2 1\n3 nan\n4 1\n", "l = 3 is not a finite"),
        ("l TT\n2 1\n3 1\n3 2\n4 1\n", "l = 3 appears twice"),
        ("l TT\n2 1\n3 1\n4\n", "line 4 has 1 values"),
        ("l,TT\nn/a,1.5\n2,1\n3,1\n4,1\n", "line 2 has 'n/a'"),
        ("l\tTT\n2\t1,200\n3\t999.5\n4\t1\n", "line 2 has '1,200'"),
        ("l TT\n2 1\n3 x\n4 1\n", "line 3 has 'x'"),
        ("l TT\n2.5 1\n3.5 1\n4.5 1\n", "not whole numbers"),
        ("l EE BB\n2 1 1\n3 1 1\n4 1 1\n", "no column named 'TT'"),
        ("2 1 1\n3 1 1\n4 1 1\n", "Add a header"),
        ("2 1,5\n3 2,5\n4 3,5\n", "in place of a number"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_planck_tables_are_read(real_data):
    folder = real_data / "planck_plik_lite"
    binned = read_table(folder / "COM_PowerSpect_CMB-TT-binned_R3.01.txt").pair(ELL_NAMES, ("Dl",))
    theory = read_table(folder / "base_plikHM_TTTEEE_lowl_lowE.minimum.theory_cl")
    assert np.array(binned)[:, 0] == pytest.approx([47.711224, 1479.33552])
    assert theory.pair(ELL_NAMES, ("EE",))[1][0] == pytest.approx(0.030894)


def test_a_template_of_cl_becomes_dl(tmp_path):
    ell = np.arange(2, 50)
    np.savetxt(tmp_path / "t", np.c_[2 * np.pi / ell / (ell + 1), ell], header="C_l l")
    assert read_template(tmp_path / "t", np.array([5, 40]), 50) == pytest.approx(1)
    with pytest.raises(InputError, match="covers l = 2 to 49"):
        read_template(tmp_path / "t", np.array([5, 60]), 70)


@pytest.mark.parametrize("row", ["#N/A,0.5", "110,#DIV/0!"])
def test_a_spreadsheets_error_is_not_a_comment(tmp_path, row):
    (tmp_path / "band.csv").write_text(f"GHz,transmission\n{row}\n120,1\n130,0.5\n")
    with pytest.raises(InputError, match="line 2 has"):
        read_table(tmp_path / "band.csv").pair(["GHz"], ["transmission"])
