"""Plots from Python, and results in a notebook."""

import io
import pickle
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_report import chain

import cobaya_smica as smica
from cobaya_smica.maps.healpix import Healpix

ODD = "<b>$a_&$"


def shown(result):
    """The elements of its HTML, which must be well formed."""
    return ElementTree.fromstring(f"<p>{result._repr_html_().replace('<br>', '<br/>')}</p>")


def words(element):
    return "".join(element.itertext())


def rows(result):
    return [list(map(words, row)) for row in shown(result).iter("tr")]


def test_spectra_are_drawn_without_their_noise(spectra):
    (line,) = spectra.plot([("143", "143")]).axes[0].lines
    assert line.get_ydata() == pytest.approx(spectra.dl[:, 2, 3])
    assert len(spectra.plot().legends[0].texts) == len(spectra.channels)


def test_absent_spectra_are_not_drawn():
    bins, dl = smica.Bins.linear(100, 500, 100), np.tile(np.eye(3) - 0.1, (4, 1, 1))
    channels = [smica.Channel("a", 90, lmax=300), smica.Channel("b", 150, fields="T")]
    spectra = smica.Spectra.from_dl(
        dl, channels=channels, bins=bins, fields="TE", check_units=False
    )
    tt, te, ee = spectra.plot().axes
    assert np.isfinite(tt.lines[0].get_ydata()).tolist() == [True, True, False, False]
    assert te.lines[0].get_ydata()[0] == -0.1
    assert np.isnan(ee.lines[1].get_ydata()).all()
    assert [row[2:5] for row in rows(spectra)[1:]] == [
        ["TE", "1", "100 to 299"],
        ["T", "1", "100 to 499"],
    ]


def test_band_powers_are_drawn_against_a_theory(result):
    data = result.bandpowers
    pulls = data.plot(np.zeros(data.reach), ODD).axes[2].lines[0].get_ydata()
    assert pulls == pytest.approx(data.dl / data.sigma)
    assert float(rows(data)[1][2].split()[0]) == pytest.approx(data.dl[0], abs=0.5)


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        ("components", "D_"),
        ("seds", "SED"),
        ("bandpowers", "TT"),
        ("mismatch", "Mismatch"),
        ("pairs", ""),
    ],
)
def test_each_view_of_a_fit(result, kind, label):
    axes = result.plot(kind).axes[0]
    assert label in axes.get_ylabel()
    assert axes.has_data()


def test_a_figure_shows_itself_and_changes_no_setting(spectra):
    before = dict(mpl.rcParams)
    figure = pickle.loads(pickle.dumps(spectra.plot()))
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].get_xticklabels()[-1].get_fontfamily() == ["STIXGeneral"]
    assert dict(mpl.rcParams) == before


def test_a_map_fills_its_figure_at_any_resolution():
    values = np.where(np.arange(768) < 384, 5.0, -5.0)[None]
    one = smica.ComponentMap(ODD, "wiener", "a", "T", values, values, values, Healpix(8), (2, 20))
    assert rows(one)[1] == [ODD, "wiener", "a", "T", "2 to 19", "5"]
    for dpi in (30, 90):
        one.plot().savefig(file := io.BytesIO(), dpi=dpi)
        image = mpl.image.imread(io.BytesIO(file.getvalue()))
        north, south = (image[int(y * len(image)), image.shape[1] // 2] for y in (0.2, 0.7))
        assert north[0] > north[2] and south[2] > south[0]


def test_chains(tmp_path):
    chain(tmp_path / "a", ns=0.95)
    chain(tmp_path / "b")
    run = smica.load_run(tmp_path / "a", ODD)
    table = dict(rows(run))
    assert table["Parameter"] == ODD
    assert float(table["ns"].split()[0]) == pytest.approx(0.95, abs=0.002)
    figure = smica.plot_chains(run, tmp_path / "b", parameters="ns", reference="planck2018_tt")
    assert len(figure.legends[0].texts) == 3
    assert len(run.plot(kind="whiskers").axes) == len(run.parameters)


def test_a_fit_shows_its_parameters_and_a_failure(result):
    assert [row[0] for row in rows(result)[1:]] == list(result.parameters)
    assert "verdict: passed" in words(shown(result))
    failed = replace(result.bandpowers, verdict=smica.Verdict(("It is wrong.",)))
    assert "verdict: FAILED" in words(shown(failed))


@given(st.text("<>&\"'$/ab;# ", min_size=1).map("x{}x".format))
def test_text_stays_text(spectra, text):
    channels = (replace(spectra.channels[0], name=text), *spectra.channels[1:])
    named = replace(spectra, channels=channels, warnings=(text,))
    assert rows(named)[1][0] == text
    assert words(shown(named)).endswith(text)
    assert words(shown(smica.Verdict(doubts=(text,)))).endswith(text)
    assert all(piece.count("$") < 2 for piece in shown(named).itertext())


def test_bad_requests(spectra, result):
    for call, message in [
        (lambda: result.plot("sed"), "Did you mean 'seds'"),
        (lambda: spectra.plot([("100", "134")]), "no channel '134'"),
        (lambda: spectra.plot(("100", "143")), "list of two names"),
        (lambda: smica.plot_chains(["a", "b"]), "argument of its own"),
        (lambda: smica.plot_chains("a", kind="corner"), "no plot 'corner'"),
        (lambda: smica.plot_chains("nowhere"), "no chains here"),
    ]:
        with pytest.raises(smica.InputError, match=message):
            call()
