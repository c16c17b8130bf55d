"""A lensing template as a channel."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cobaya_smica as smica
from cobaya_smica._util.progress import Reporter
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.sky.shapes import dl_factor

BINS = smica.Bins.linear(30, 230, 20)
LENSING = 2e-6 * dl_factor(np.arange(230))
SKY = [smica.Channel("a", 95, fsky=0.5), smica.Channel("b", 150, fsky=0.5)]
TEMPLATE = smica.Channel("t", 150, fsky=0.5, splits=1)
ONLY_CMB = smica.Model([smica.CMB()], criterion="gaussian")


def modes(seed, share, noise=0.2):
    """``[map, bin, mode]``: two splits of each channel, and then the template."""
    white = np.random.default_rng(seed).standard_normal((6, len(BINS), 1500))
    white *= np.sqrt(BINS.window() @ LENSING)[:, None]
    template = share**0.5 * white[0]
    return np.vstack([template + (1 - share) ** 0.5 * white[1] + noise * white[2:], template[None]])


def spectra_of(maps, channels):
    dl = np.einsum("aqm,bqm->qab", maps, maps) / maps.shape[2]
    counts = np.full(len(BINS), maps.shape[2])
    return smica.Spectra.from_dl(
        dl, channels=channels, bins=BINS, splits=2, fields="B", modes=counts
    )


@given(seed=st.integers(0, 99), share=st.floats(0.05, 0.95))
def test_it_gives_the_spectra_of_the_maps_less_the_template(seed, share):
    maps = modes(seed, share)
    found = smica.delens(spectra_of(maps, [*SKY, TEMPLATE]), "t", share * LENSING)
    assert found.dl == pytest.approx(spectra_of(maps[:4] - maps[4], SKY).dl)
    assert found.channels == tuple(SKY)


def test_the_band_powers_keep_their_mean_and_lose_the_templates_variance():
    truth, pulls = BINS.window() @ LENSING, []
    for seed in range(20):
        spectra = spectra_of(modes(seed, 0.7), [*SKY, TEMPLATE])
        bands = smica.fit(smica.delens(spectra, "t", 0.7 * LENSING), ONLY_CMB).bandpowers
        pulls.append((bands.dl - truth) / bands.sigma)
    assert np.mean(pulls) == pytest.approx(0, abs=0.2)
    assert np.std(pulls) == pytest.approx(1, abs=0.15)
    # Three tenths of the lensing are left, with the noise of four maps.
    assert np.mean(bands.sigma / truth) == pytest.approx(0.31 * np.sqrt(2 / 1500), rel=0.03)
    assert np.mean(bands.offset / truth) == pytest.approx(-0.69, abs=0.03)


def test_bins_that_the_template_lacks_stay_as_they_are(tmp_path):
    spectra = spectra_of(modes(0, 0.5), [*SKY, replace(TEMPLATE, lmin=70)])
    smica.delens(spectra, "t", 0.5 * LENSING).save(tmp_path / "s.fits")
    found = smica.Spectra.load(tmp_path / "s.fits")
    assert found.dl[:2] == pytest.approx(spectra.select("ab").dl[:2])
    assert found.delensed == pytest.approx(BINS.window() @ LENSING / 2 * (BINS.lmin >= 70))
    assert found.cut(lmin=90).delensed == pytest.approx(found.delensed[3:])


@pytest.mark.parametrize(
    ("factor", "stated", "message"),
    [(1, 0.4, "auto-spectrum is 1.2"), (-1, 0.5, "sky is -"), (2**0.5, 1, "sky is 0.[67]")],
)
def test_a_template_that_is_not_as_stated_is_refused(factor, stated, message):
    maps = modes(0, 0.5)
    maps[4] *= factor
    with pytest.raises(smica.InputError, match=f"lensing template t: .*{message}"):
        smica.delens(spectra_of(maps, [*SKY, TEMPLATE]), "t", stated * LENSING)


def test_an_analysis_takes_a_template_from_its_data_or_simulates_one(tmp_path):
    spectra = spectra_of(modes(0, 0.5), [*SKY, TEMPLATE])
    spectra.save(tmp_path / "s.fits")
    np.savetxt(tmp_path / "t.txt", np.c_[np.arange(230), LENSING / 2], header="l BB")

    def load(data):
        (tmp_path / "a.yaml").write_text(f"data: {data}", encoding="utf-8")
        return Analysis(tmp_path / "a.yaml", tmp_path / "out").source.load(Reporter())

    found, _ = load("{sacc: s.fits, lensing_template: {channel: t, spectrum: t.txt}}")
    assert found.dl == pytest.approx(smica.delens(spectra, "t", LENSING / 2).dl)
    found, truth = load(
        "{fields: B, simulation: {instrument: litebird, sky: none, lensing_template: 0.6}}\n"
        "bins: {lmin: 30, lmax: 230, width: 20}"
    )
    bands = smica.fit(found, ONLY_CMB).bandpowers
    assert found.delensed == pytest.approx(0.6 * bands.binned(truth.spectra["BB"]))
    assert bands.chi2(truth.spectra["BB"], "full") < 25


def test_one_map_of_a_template_serves_every_split(tmp_path):
    np.random.seed(0)  # noqa: NPY002 (healpy's generator)
    cl = np.zeros((4, 160))
    cl[2, 2:] = 1e-6
    template, rest = (hp.synfast(cl, 64, new=True) for _ in range(2))
    cl[1:3, 2:] = [[1e-2], [0]]
    rest += hp.synfast(cl, 64, new=True)
    maps = {
        name: template + rest + np.random.default_rng(i).normal(0, 0.03, rest.shape)
        for i, name in enumerate("abcd")
    }
    for name, values in (maps | {"t": template}).items():
        hp.write_map(tmp_path / f"{name}.fits", values, column_units="uK_CMB", coord="G")
    np.savetxt(tmp_path / "t.txt", np.c_[np.arange(300), 1e-6 * dl_factor(np.arange(300))])
    (tmp_path / "a.yaml").write_text(
        """
        data:
          fields: B
          pixel_window: false
          mask: {latitude: 20, apodise: 10}
          lensing_template: {channel: t, spectrum: t.txt}
          channels:
            - {name: "95", frequency: 95, fwhm: 0, maps: [a.fits, b.fits]}
            - {name: "150", frequency: 150, fwhm: 0, maps: [c.fits, d.fits]}
            - {name: t, frequency: 150, fwhm: 0, maps: t.fits}
        bins: {lmin: 30, lmax: 130, width: 20}
        """,
        encoding="utf-8",
    )
    bands = smica.fit(
        Analysis(tmp_path / "a.yaml", tmp_path / "out").spectra(), ONLY_CMB
    ).bandpowers
    assert bands.chi2(2e-6 * dl_factor(np.arange(300)), "full") < 15
    assert np.all(bands.sigma / bands.dl < 0.8 * np.sqrt(2 / 0.5 / (40 * bands.ell)))
