"""The papers' models and the fit's results, against the truth of simulations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest
from skies import WIDE_BINS, cmb, command, planck_sky, pulls, simulate

import cobaya_smica as smica
from cobaya_smica.simulation import wmap_sky
from cobaya_smica.simulation.emissions import temperature
from cobaya_smica.simulation.instruments import PLANCK_HFI, WMAP
from cobaya_smica.simulation.matrices import draw_spectra
from cobaya_smica.simulation.planck_sky import FREQUENCIES, foregrounds
from cobaya_smica.sky import sed as emission

UMILTA, PATANCHON = smica.read_model("umilta2019"), smica.read_model("patanchon2005")
COHERENT = planck_sky(decorrelated=False)
WMAP_BINS = smica.Bins.from_edges([2, 5, *range(10, 100, 10), *range(100, 601, 20)])
WMAP_PARTS = temperature(wmap_sky.foregrounds([d.frequency for d in WMAP], cmb().size))


def wmap(seed, bins=WMAP_BINS, law=1.0):
    sky = cmb()[:, None, None] * np.outer(law, law) + sum(WMAP_PARTS.values())
    return draw_spectra(sky, WMAP, bins, fsky=0.85, splits=1, rng=np.random.default_rng(seed))


@pytest.fixture(scope="module")
def wmap_fits():
    return [smica.fit(wmap(seed), PATANCHON) for seed in range(300)]


def check_calibrated(fits):
    pull = np.array([pulls(fit.bandpowers) for fit in fits])
    assert abs(pull.mean()) < 0.07
    assert pull.std() == pytest.approx(1, abs=0.05)
    assert kstest([fit.goodness.pte for fit in fits], "uniform").pvalue > 0.001


def test_wmap_model_has_honest_errors(wmap_fits):
    check_calibrated(wmap_fits)


def test_full_matrix_model_has_honest_errors():
    model = replace(UMILTA, form="full")
    check_calibrated([smica.fit(simulate(COHERENT, seed, WIDE_BINS), model) for seed in range(40)])


def test_three_splits_have_honest_errors():
    check_calibrated(
        [smica.fit(simulate(COHERENT, s, WIDE_BINS, splits=3), UMILTA) for s in range(40)]
    )


def test_derived_errors_match_their_scatter(wmap_fits):
    galaxy, sources = (WMAP_PARTS[name] for name in ("galaxy", "ps"))
    quantities = [
        (lambda fit: fit.cmb_index(), 0),
        (lambda fit: [x[2, 0] for x in fit.law("cmb")], 1),
        (lambda fit: [x[0, 0] for x in fit.level("ps")], sources[3000, 0, 0]),
    ]
    for quantity, truth in quantities:
        value, sigma = np.array([quantity(fit) for fit in wmap_fits]).T
        assert np.sqrt(np.mean(((value - truth) / sigma) ** 2)) == pytest.approx(1, abs=0.3)
    wide = smica.Bins.from_edges([10, 100, 300, 600])
    spectra = [fit.spectrum("galaxy", "Q1").rebin(wide) for fit in wmap_fits]
    pull = np.array([(spectrum.dl - galaxy[0, 0, 0]) / spectrum.sigma for spectrum in spectra])
    # The point sources nearly mimic this component, which gives its errors wide tails.
    assert np.mean(np.abs(pull) < 1) == pytest.approx(0.68, abs=0.1)


def test_the_error_of_the_cmb_index_matches_its_scatter():
    """With no faint foreground of a free law, beside which that error is a fifth too small."""
    sky = cmb()[:, None, None] + WMAP_PARTS["ps"]
    model = replace(PATANCHON, components=[c for c in PATANCHON.components if c.name != "galaxy"])
    rngs = map(np.random.default_rng, range(100))
    skies = (draw_spectra(sky, WMAP, WMAP_BINS, fsky=0.85, splits=1, rng=rng) for rng in rngs)
    index, sigma = np.array([smica.fit(spectra, model).cmb_index() for spectra in skies]).T
    assert np.sqrt(np.mean((index / sigma) ** 2)) == pytest.approx(1, abs=0.2)


def test_errors_without_cosmic_variance_are_those_on_this_sky():
    bins, rng = smica.Bins.linear(20, 320, 20), np.random.default_rng(0)
    noise = np.stack([bins.window() @ d.noise_dl(320) for d in WMAP], axis=1)
    channels = [smica.Channel(d.name, d.frequency) for d in WMAP]
    pull = []
    for _ in range(15):
        dl, own = [], []
        for signal, levels, modes in zip(
            bins.window() @ cmb()[:320], noise, bins.modes, strict=True
        ):
            sky = rng.normal(0, signal**0.5, int(modes))
            maps = sky + rng.normal(0, levels[:, None] ** 0.5, (8, int(modes)))
            dl.append(maps @ maps.T / modes)
            own.append(np.mean(sky**2))
        fit = smica.fit(
            smica.Spectra.from_dl(np.array(dl), channels=channels, bins=bins),
            smica.Model([smica.CMB()]),
        )
        spectrum = fit.spectrum("cmb", "W1", cosmic_variance=False)
        pull.append((spectrum.dl - own) / spectrum.sigma)
    assert np.std(pull) == pytest.approx(1, abs=0.12)
    assert spectrum.sigma[0] < 0.1 * fit.bandpowers.sigma[0]


def test_a_tilted_cmb_law_is_measured():
    law = np.array([detector.frequency / 93.5 for detector in WMAP]) ** 0.02
    fit = smica.fit(wmap(0, law=law), PATANCHON)
    index, sigma = fit.cmb_index()
    assert abs(index - 0.02) < 3 * sigma < 0.01
    assert fit.cmb_index(calibration=0.005).sigma == pytest.approx(0.0053, rel=0.15)


@pytest.mark.filterwarnings("ignore::cobaya_smica.BadFitWarning")  # such bins' chi² runs low
@pytest.mark.parametrize("form", ["coadded", "split", "full"])
def test_bins_with_fewer_modes_than_maps(form):
    single = range(2, 10)
    if form == "coadded":
        bins = smica.Bins.from_edges([*single, *range(10, 400, 20)])
        fits = [smica.fit(wmap(seed, bins), PATANCHON) for seed in range(15)]
    else:
        bins = smica.Bins.from_edges([*single, 10, 30, *range(50, 2500, 100)])
        model = replace(UMILTA, form=form)
        fits = [smica.fit(simulate(COHERENT, seed, bins), model) for seed in range(15)]
    modes = bins.modes * fits[0].spectra.fsky[0]
    assert modes[0] < 5
    assert np.isfinite([fit.goodness.mismatch for fit in fits]).all()
    assert np.std([pulls(fit.bandpowers)[:8] for fit in fits]) == pytest.approx(1, abs=0.2)
    cosmic = fits[0].bandpowers.binned(cmb()) * np.sqrt(2 / modes)
    assert np.min([fit.bandpowers.sigma / cosmic for fit in fits]) > 0.25


def test_single_multipoles_leave_no_outlier_in_the_split_form():
    bins = smica.Bins.from_edges([*range(2, 10), *range(10, 2500, 50)])
    assert np.abs(pulls(smica.fit(simulate(COHERENT, 0, bins), UMILTA).bandpowers)).max() < 4


@pytest.mark.parametrize("seed", range(6))
def test_a_model_that_misses_a_component_still_converges(seed):
    with pytest.warns(smica.BadFitWarning):
        assert smica.fit(wmap(seed), smica.Model([smica.CMB()])).steps < 100


def test_point_source_levels_are_the_sum_of_the_populations():
    parts = temperature(foregrounds(FREQUENCIES[:5], 3001))
    level, sigma = smica.fit(simulate(COHERENT, 0), UMILTA).level("ps")
    assert np.abs((level - parts["radio"][3000] - parts["infrared"][3000]) / sigma).max() < 3


def test_three_dimensions_with_857_ghz():
    sky = planck_sky(6, decorrelated=False)
    tilt = np.log(np.array(FREQUENCIES) / 353)
    sky += 0.04 * temperature(foregrounds(FREQUENCIES, len(sky)))["dust"] * np.outer(tilt, tilt)
    spectra = simulate(sky, 0, WIDE_BINS)
    scan = smica.suggest_dimension(spectra, UMILTA)
    assert scan.best.dimension == 3
    assert scan.best.fit.goodness.pte > 0.001
    assert np.abs(pulls(scan.best.fit.bandpowers)).max() < 4


def test_blind_sources_are_recovered():
    parts = temperature(foregrounds(FREQUENCIES[:5], cmb().size, decorrelated=False))
    sky = cmb()[:, None, None] + parts["dust"] + parts["radio"]
    block = smica.Foreground(dimension=2, diagonal=True, positive=True)
    fit = smica.fit(simulate(sky, 0, WIDE_BINS), smica.Model([smica.CMB(blind=True), block]))
    assert fit.point.powers[:, 1:].min() >= 0
    law, sigma = fit.law("foreground")
    for column in range(2):
        pivot = np.argmin(sigma[:, column])
        truth = parts["dust" if pivot > 2 else "radio"][100, pivot]
        assert np.all(np.abs(law[:, column] - truth / truth[pivot]) <= 4 * sigma[:, column] + 1e-12)


def test_parametric_laws_use_the_bandpasses(real_data):
    def channel(detector):
        file = real_data / "planck_bandpasses" / f"HFI_BANDPASS_F{detector.name}_reformat.txt"
        return smica.Channel(
            detector.name,
            detector.frequency,
            fsky=0.5,
            bandpass=smica.Bandpass(*np.loadtxt(file).T),
        )

    def integrated(channel, sed):
        nu, transmission = channel.bandpass.frequency, channel.bandpass.transmission
        return np.trapezoid(transmission * sed(nu), nu) / np.trapezoid(
            transmission * emission.cmb(nu), nu
        )

    channels = [channel(detector) for detector in PLANCK_HFI[:5]]
    dust = np.array(
        [integrated(c, lambda nu: emission.modified_blackbody(nu, 1.5, 21)) for c in channels]
    )
    sz = np.array([integrated(c, emission.thermal_sz) for c in channels])
    flat = np.ones((cmb().size, 1, 1))
    sky = cmb()[:, None, None] + flat * (
        500 * np.outer(dust, dust) / dust[2] ** 2 + 20 * np.outer(sz, sz) / sz[0] ** 2
    )
    spectra = replace(simulate(sky, 0, WIDE_BINS), channels=tuple(channels))
    components = [
        smica.CMB(),
        smica.Source("dust", sed="modified_blackbody", free=("beta", "temperature")),
        smica.Source("sz", sed="thermal_sz", index=-1.5, free=("index",), pivot="100"),
    ]
    found = smica.fit(spectra, smica.Model(components)).parameters
    for name, truth in (
        ("dust_beta", 1.5),
        ("dust_temperature", 21),
        ("sz_amplitude", 20),
        ("sz_index", -2),
    ):
        assert abs(found[name].value - truth) < 3.5 * found[name].sigma < 0.2 * abs(truth)


@pytest.mark.parametrize("source", ["measured", "template"])
def test_known_noise(tmp_path, source):
    for detector in PLANCK_HFI[:5]:
        np.savetxt(tmp_path / f"n_{detector.name}", np.c_[:2600, detector.noise_dl(2600)])
    noise = {"type": "noise"} | (
        {"measured": True} if source == "measured" else {"template": "n_{map}"}
    )
    block = {"components": ["cmb", {"type": "foreground", "dimension": 2}, "shot_noise", noise]}
    fit = smica.fit(simulate(COHERENT, 0), smica.read_model(block, tmp_path))
    assert fit.dof == pytest.approx(160 * 11 - 15, abs=1)
    assert 0.001 < fit.goodness.pte < 0.999
    assert np.abs(pulls(fit.bandpowers)).max() < 4


def test_a_separate_calibration_over_two_peaks():
    gains = np.repeat([1.002, 1, 0.996, 1, 1], 2)
    spectra = simulate(COHERENT, 0)
    spectra = replace(spectra, dl=spectra.dl * np.outer(gains, gains))
    fit = smica.fit(spectra, replace(UMILTA, calibration_lmax=700))
    low = smica.fit(spectra.cut(lmax=700), replace(UMILTA, calibration=0.02)).parameters["cal_217"]
    assert fit.parameters["cal_217"] == (pytest.approx(low.value), 0)
    assert abs(low.value - 0.996) < 3 * low.sigma < 0.003


def test_priors_combine_with_the_data_as_gaussians():
    spectra = wmap(0)
    model = smica.Model(
        [smica.CMB(), smica.Source("ps", sed="power_law", beta=-2, index=0)], criterion="gaussian"
    )
    spectra = spectra.cut(lmin=200)
    value, sigma = smica.fit(spectra, model).parameters["ps_amplitude"]
    found = smica.fit(spectra, replace(model, priors={"ps_amplitude": (value + 2 * sigma, sigma)}))
    assert found.parameters["ps_amplitude"] == pytest.approx(
        (value + sigma, sigma / 2**0.5), rel=0.02
    )
    free = smica.fit(spectra, model).bandpowers
    pulled = smica.fit(
        spectra, replace(model, priors={"cmb": (free.dl + 2, free.variance**0.5)})
    ).bandpowers
    assert pulled.dl - free.dl == pytest.approx(1, abs=0.3)
    assert pulled.variance == pytest.approx(free.variance / 2, rel=0.02)


def test_a_saved_fit_is_whole_and_can_fix_another(wmap_fits, tmp_path):
    fit = wmap_fits[0]
    smica.save_fit(fit, tmp_path / "fit.npz")
    loaded = smica.load_fit(tmp_path / "fit.npz")
    assert loaded.summary() == fit.summary()
    assert loaded.parameters == fit.parameters
    assert loaded.bandpowers.fingerprint() == fit.bandpowers.fingerprint()
    assert loaded.mismatch(["Q1", "Q2"]) == pytest.approx(fit.mismatch(["Q1", "Q2"]))
    saved = {"fit": "fit.npz"}
    block = {"preset": "patanchon2005", "fixed": {"galaxy_law_*": saved, "ps_amplitude": saved}}
    other = smica.fit(wmap(1), smica.read_model(block, tmp_path))
    assert other.law("galaxy").value == pytest.approx(fit.law("galaxy").value)
    assert other.parameters["ps_amplitude"] == (fit.parameters["ps_amplitude"].value, 0)


def test_a_law_without_a_pivot_cannot_be_fixed_in_part():
    with pytest.raises(smica.InputError, match="state its `pivot`"):
        smica.fit(wmap(0), replace(PATANCHON, fixed={"galaxy_law_V1": 0.1}))


@pytest.mark.parametrize("case", ["wmap", "split", "masks"])
def test_simulated_mismatch_has_the_expected_mean(wmap_fits, case):
    fit = wmap_fits[0]
    if case != "wmap":
        spectra = simulate(planck_sky(3), 0, WIDE_BINS)
        if case == "masks":
            channels = [
                replace(c, fsky=f) for c, f in zip(spectra.channels, (0.6, 0.5, 0.45), strict=True)
            ]
            spectra = replace(spectra, channels=tuple(channels))
        fit = smica.fit(spectra)
    bands = fit.mismatch_bands(draws=100)
    assert bands.mismatch == pytest.approx(fit.goodness.mismatch, rel=1e-2, abs=1e-2)
    assert bands.expected[2:].sum() == pytest.approx(fit.goodness.expected[2:].sum(), rel=0.04)


def test_a_subset_shows_where_the_misfit_is():
    with pytest.warns(smica.BadFitWarning):
        fit = smica.fit(wmap(0), smica.Model([smica.CMB()]))
    q_band, w_band = (fit.mismatch_bands(names, draws=30) for names in (["Q1", "Q2"], ["W2", "W3"]))
    assert q_band.mismatch.sum() > 3 * q_band.expected.sum()
    assert w_band.mismatch.sum() < 2 * w_band.expected.sum()
    model = fit.problem.matrix(fit.point)[5, :2, :2]
    ratio = fit.spectra.dl[5, :2, :2] @ np.linalg.inv(model)
    divergence = (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 2) / 2
    assert q_band.mismatch[5] == pytest.approx(0.85 * WMAP_BINS.modes[5] * divergence)


def test_the_commands_on_a_blind_model(tmp_path):
    wmap(0).save(tmp_path / "s.fits")
    text = (
        "data: {sacc: s.fits}\nmodel: patanchon2005\nmismatch: {draws: 10, subsets: [[Q1, Q2]]}\n"
    )
    (tmp_path / "a.yaml").write_text(text)
    assert "need 1 foreground dimension" in command("dimension", tmp_path / "a.yaml").stdout
    done = command("fit", tmp_path / "a.yaml", "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "index of the CMB's SED" in (tmp_path / "out/fit.txt").read_text()
    for stem in ("laws", "components", "mismatch"):
        assert all((tmp_path / f"out/{stem}.{suffix}").stat().st_size for suffix in ("png", "csv"))
