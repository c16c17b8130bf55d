"""Simulated skies: as maps they have the spectra that the fast draws assume."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from skies import cmb, command

import cobaya_smica as smica
from cobaya_smica._util.progress import Reporter
from cobaya_smica._util.yaml_file import validate
from cobaya_smica.analysis.simulation_schema import Simulation
from cobaya_smica.analysis.simulator import Simulator
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.analysis.truth import Truth
from cobaya_smica.maps import harmonics
from cobaya_smica.maps.masks import effective_fsky
from cobaya_smica.simulation import planck_sky, sky_maps
from cobaya_smica.simulation.emissions import Stationary, Varying
from cobaya_smica.simulation.instruments import PLANCK_HFI, SO_LAT, Detector
from cobaya_smica.simulation.interpolation import interpolation_weights
from cobaya_smica.simulation.matrices import draw_noncentral, draw_spectra
from cobaya_smica.simulation.skies import SKIES, mean_dl, observed, scaled
from cobaya_smica.sky.shapes import dl_factor, power_law_dl


def test_the_tables_of_umilta():
    parts = SKIES["set2"]([143, 217, 545], 3001, 0.5)
    cl = {name: part.mean()["TT"][3000] / dl_factor(3000) for name, part in parts.items()}
    assert cl["radio"][0, 0] * 371.74**2 == pytest.approx(6.05)
    assert cl["infrared"][2, 2] * 58.04**2 == pytest.approx(1454)
    assert cl["cib"][0, 1] * 371.74 * 483.69 == pytest.approx(0.78 * np.sqrt(3.43 * 14.4), rel=1e-3)
    shapes = np.diag(parts["cib"].mean()["TT"][300] / parts["cib"].mean()["TT"][3000])
    assert shapes[2] > 1.5 * shapes[0]
    assert planck_sky.amplitude([150], "cib") == pytest.approx(
        planck_sky.amplitude([143], "cib"), rel=0.15
    )


@given(st.sampled_from(["set1", "set2", "hard"]), st.integers(0, 1000))
def test_rounding_does_not_change_the_sky_of_a_seed(sky, seed):
    """Another machine's CAMB and LAPACK differ in the last digits."""
    parts = SKIES[sky]([d.frequency for d in PLANCK_HFI], 100, 0.5).values()
    dl = cmb()[:100, None, None] + sum(part.mean()["TT"] for part in parts)
    bins = smica.Bins.linear(20, 100, 10)

    def drawn(dl):
        rng = np.random.default_rng(seed)
        spectra = draw_spectra(dl, PLANCK_HFI, bins, fsky=0.5, splits=3, rng=rng)
        alm = Stationary({"TT": dl, "EE": dl, "BB": dl / 2}).draw("TEB", 64, rng)(2)
        return spectra.dl, alm

    for first, second in zip(drawn(dl), drawn(dl * (1 + 1e-14)), strict=True):
        np.testing.assert_allclose(second, first, rtol=1e-4, atol=1e-5)


def test_a_varying_law_has_the_mean_of_its_maps():
    lmax, rng = 96, np.random.default_rng(0)
    dl = power_law_dl(np.arange(lmax), -2.5, 80) * (np.arange(lmax) > 1) * (np.arange(lmax) < 70)
    part = Varying(
        np.ones(2), {"TT": dl, "EE": dl, "BB": 0.1 * dl, "TE": 0.5 * dl}, np.array([[0.5, -0.3]])
    )
    total = 0
    for _ in range(300):
        drawn = part.draw("TEB", 32, rng)
        total += harmonics.cross_spectra(
            [harmonics.by_multipole(a) for a in np.vstack([drawn(0), drawn(1)])]
        )
    window = smica.Bins.linear(10, 60, 25).window()
    for name, mean in part.mean().items():
        found = total[:60, "TEB".index(name[0]) :: 3, "TEB".index(name[1]) :: 3] / 300
        found = window @ (found.reshape(60, 4) * dl_factor(np.arange(60))[:, None])
        assert found == pytest.approx(window @ mean[:60].reshape(60, 4), rel=0.05)


@pytest.mark.parametrize("fsky", [0.1, 0.3, 0.6, 0.85])
def test_the_default_mask_has_the_asked_sky_fraction(fsky):
    assert effective_fsky(smica.make_mask(sky_maps.latitude_mask(fsky), 64)) == pytest.approx(
        fsky, abs=0.003
    )


OWN = """
data:
  simulation:
    sky: none
    instrument:
      - {name: low, frequency: 90, fwhm: 60, noise: 40}
      - {name: mid, frequency: 150, fwhm: 60, noise: 40, depth: 3}
      - {name: "ν high", frequency: 280, fwhm: 60, noise: 80}
    foregrounds: dust_{channel}.fits
    mask: {latitude: 20, apodise: 10}
bins: {lmin: 20, lmax: 120, width: 10}
model: {components: [cmb, {type: foreground, pivot: "ν high"}]}
"""


def test_own_instrument_and_foregrounds_as_draws_and_as_files(tmp_path):
    np.random.seed(0)  # noqa: NPY002
    dust = hp.synfast(2e4 / (np.arange(150) + 3.0) ** 2.5, 64)
    for name, law in (("low", 0.1), ("mid", 0.3), ("ν high", 1)):
        hp.write_map(tmp_path / f"dust_{name}.fits", law * dust / 1000, column_units="mK_CMB")
    (tmp_path / "own.yaml").write_text(OWN, encoding="utf-8")
    done = command("simulate", "own.yaml", "--nside", 64, "-o", "maps", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    truth = np.loadtxt(tmp_path / "maps/truth.txt")[:, 1]
    for file in ("own.yaml", "maps/analysis.yaml"):
        analysis = Analysis(tmp_path / file, tmp_path / "out")
        fit = smica.fit(analysis.spectra(), analysis.model)
        law, sigma = (column[:, 0] for column in fit.law("foreground"))
        assert np.all(np.abs(law - [0.1, 0.3, 1]) <= 3.5 * sigma + 1e-9)
        assert sigma.max() < 0.03
        assert fit.bandpowers.chi2(truth, "full") < 25
        power = fit.spectrum("foreground", "ν high")
        assert np.mean(
            power.dl / (2e4 * dl_factor(power.ell) / (power.ell + 3) ** 2.5)
        ) == pytest.approx(1, abs=0.1)
    assert (
        "here already"
        in command("simulate", "own.yaml", "--nside", 64, "-o", "maps", cwd=tmp_path).stderr
    )


def simulator(folder, fields="T", bins=(20, 60, 20), **block):
    return Simulator(validate(Simulation, block), smica.Bins.linear(*bins), fields, folder, {})


def flat_truth(level):
    return Truth(None, {name: np.full(200, level * 1.0) for name in ("TT", "EE", "BB")})


def planck_derivative(nu):
    x = nu / 56.79
    return x**4 * np.exp(x) / np.expm1(x) ** 2


def test_the_atmosphere_of_the_large_telescope():
    """SO's calculator has N_l = (S² + C (l / 1000)^-3.5 / 2 tubes) × area / time."""
    ell, bins = 1000, smica.Bins.from_edges([1000, 1001])
    sky = np.full((ell + 1, 6, 6), 1000.0)
    noise = draw_spectra(sky, SO_LAT, bins, fsky=0.4, splits=2, rng=None).dl[0] - 1000
    beams = np.exp(ell * (ell + 1) * np.radians(np.array([2.2, 1.4]) / 60) ** 2 / 16 / np.log(2))
    red = np.sqrt(np.array([1800, 12000]) / 8)
    expected = np.diag([5.4**2, 6.7**2]) + np.outer(red, red) * [[1, 0.9], [0.9, 1]]
    expected *= 4 * np.pi * 0.4 / (5 * 3.156e7 * 0.2 * 0.85) * np.outer(beams, beams)
    assert noise[4:8:2, 4:8:2] / 2 == pytest.approx(expected * dl_factor(ell), rel=0.03)
    assert not noise[::2, 1::2].any()
    assert not noise[4:8, 8:].any()


def test_maps_have_the_correlated_noise_of_the_draws():
    shared = {"knee": 60, "slope": -2, "knee_pol": 40, "tube": "a", "correlation": 0.8}
    pair = [Detector("a", 90, 0, 100, **shared), Detector("b", 150, 0, 300, **shared)]
    empty, rng = Stationary({"TT": np.zeros((48, 2, 2))}), np.random.default_rng(0)
    maps = list(sky_maps.draw_maps([empty], pair, 32, splits=8, rng=rng, fields="TEB"))
    spectra = np.array([hp.anafast(*both, lmax=63, iter=0) for both in zip(*maps, strict=True)])
    ell, white = np.arange(10, 64), np.radians(100 / 60) * np.radians(300 / 60) * 8
    for found, red in ((0, (ell / 60) ** -2.0), (2, 2 * (ell / 40) ** -1.4)):
        assert np.mean(spectra[:, found, 10:] / (white * red)) == pytest.approx(0.8, abs=0.04)


def test_foregrounds_are_integrated_over_the_band(tmp_path):
    np.savetxt(tmp_path / "band.txt", [(nu, 30 - abs(nu - 150)) for nu in range(120, 181)])
    detectors = {"145": {"bandpass": "band.txt"}, "*": {"bandwidth": 0.4}}
    sky = simulator(tmp_path, sky="ground", instrument="so_lat", detectors=detectors)
    sky = replace(sky, bins=smica.Bins.linear(2000, 3100, 100))

    def law(sed, low, high, band=lambda nu: 1):
        parts = (sed, planck_derivative)
        top, bottom = (quad(lambda nu, f=f: band(nu) * f(nu), low, high)[0] for f in parts)
        return top / bottom / (sed(150) / planck_derivative(150))

    def dust(nu):
        return nu**4.5 / np.expm1(nu / 408.4)

    def sz(nu):
        return planck_derivative(nu) * (nu / 56.79 / np.tanh(nu / 113.58) - 4)

    for name, sed, ell, level in (("dust", dust, 500, 8), ("sz", sz, 3000, 3.35)):
        expected = law(sed, 120, 180, lambda nu: 30 - abs(nu - 150)) * law(sed, 224, 336)
        found = sky.foregrounds[name].mean()["TT"][ell, 3, 5]
        assert found == pytest.approx(level * expected, rel=1e-3)
    assert sky.foregrounds["ksz"].mean()["TT"][3000] == pytest.approx(1.5)
    assert sky.paths() == [tmp_path / "band.txt"]


def test_a_varying_sky_is_drawn_through_the_band():
    channel = Detector("a", 200, 0, 1, bandwidth=0.5).channel
    nu = np.arange(152.5, 250, 5)
    banded = observed(lambda nu: SKIES["set3"](nu, 24, 0.5), [channel])["dust"]
    fine = SKIES["set3"](nu, 24, 0.5)["dust"].draw("T", 8, np.random.default_rng(0))
    expected = np.average([fine(k) for k in range(nu.size)], 0, planck_derivative(nu))
    found = banded.draw("T", 8, np.random.default_rng(0))(0)
    assert np.abs(found - expected).max() < 1e-3 * np.abs(expected).max()


def test_sources_whose_indices_scatter():
    nu, index = np.array([39.0, 280.0]), np.random.default_rng(0).normal(-0.78, 0.3, (400_000, 1))
    laws = (nu / 150) ** index * planck_derivative(150) / planck_derivative(nu)
    radio = SKIES["ground"](nu, 3001, 0.4)["radio"].mean()["TT"][3000]
    assert radio == pytest.approx(2.9 * laws.T @ laws / len(laws), rel=0.01)


@pytest.mark.parametrize("factors", [{}, {"sz": 100, "cib": 0.01}, {"sz": 0}, {"sz_cib": 10}])
def test_the_sz_and_the_cib_stay_a_covariance(factors):
    parts = scaled(SKIES["ground"]([27, 93, 145, 225, 280], 9000, 0.4), factors, 5)
    dl = mean_dl(parts[name] for name in ("sz", "cib", "sz_cib") if name in parts)[2::100]
    assert np.linalg.eigvalsh(dl / np.abs(dl).max(axis=(1, 2), keepdims=True)).min() > -1e-12


def test_scale_multiplies_the_power(tmp_path):
    usual = simulator(tmp_path, sky="hard").foregrounds
    changed = simulator(tmp_path, sky="hard", scale={"radio": 30, "dust": 0.1}).foregrounds
    for name, factor in (("radio", 30), ("dust", 0.1), ("cib", 1)):
        assert changed[name].mean()["TT"] == pytest.approx(factor * usual[name].mean()["TT"])


@pytest.mark.parametrize("modes", [2, 9])
def test_a_fixed_foreground_scatters_only_through_its_products(modes):
    """Cov(S_ab, S_cd) is that of a Wishart of C + F, less that of a Wishart of F."""
    random, root = np.array([[2, 0.5], [0.5, 1]]), np.array([[3, 0.5], [-4, 1]])
    fixed, count = root @ root.T, 20_000
    arrays = (np.broadcast_to(x, (count, *np.shape(x))) for x in (random, root, modes))
    draws = draw_noncentral(*arrays, np.random.default_rng(0))

    def variance(m):
        return (np.outer(np.diag(m), np.diag(m)) + m**2) / modes

    assert draws.mean(axis=0) == pytest.approx(random + fixed, rel=0.01)
    assert draws.var(axis=0) == pytest.approx(variance(random + fixed) - variance(fixed), rel=0.04)


def test_hits_set_the_depth_of_maps_and_of_draws(tmp_path):
    """The north has 4 hits and the south 1, so ⟨h²⟩/⟨h⟩ = 3.4."""
    north = np.arange(12 * 32**2) < 6 * 32**2
    hp.write_map(tmp_path / "hits.fits", np.where(north, 4.0, 1.0))
    block = {"sky": "none", "hits": "hits.fits", "fsky": 1}
    block["instrument"] = [{"name": "a", "frequency": 10, "fwhm": 0, "noise": 60}]
    rng, white, variance = np.random.default_rng(0), np.radians(1) ** 2, np.array([0.85, 3.4])
    (splits,) = simulator(tmp_path, nside=32, **block).maps(flat_truth(0), rng)
    noise = np.mean(splits, axis=0)[0] ** 2 * hp.nside2pixarea(32) / white
    assert [noise[north].mean(), noise[~north].mean()] == pytest.approx(variance, rel=0.05)
    drawn = simulator(tmp_path, bins=(50, 200, 1), **block)
    spectra = [drawn.spectra(flat_truth(0), rng, Reporter()) for _ in range(20)]
    ell = np.arange(50, 200)
    ratio = np.array([s.coadded()[:, 0, 0] for s in spectra]) / (white * dl_factor(ell))
    assert ratio.mean() == pytest.approx(variance.mean(), rel=0.01)
    assert np.mean(ratio.var(0, ddof=1) * (ell + 0.5)) == pytest.approx(6.14, rel=0.08)
    assert spectra[0].masks.unevenness ** 2 == pytest.approx(6.14 / 2.125**2, rel=0.02)
    hp.write_map(tmp_path / "hits.fits", north * 1.0, overwrite=True)
    with pytest.raises(smica.InputError, match="has no `hits`"):
        simulator(tmp_path, nside=32, **block).maps(flat_truth(0), rng)


def test_maps_are_carried_to_other_frequencies_with_no_e_in_b(tmp_path):
    """The dust has only E modes, and the synchrotron only B modes."""
    np.random.seed(0)  # noqa: NPY002
    cl, zero = 1e4 / (np.arange(64) + 3.0) ** 3, np.zeros(64)
    dust = hp.synfast([zero, cl, zero, zero], 32, new=True)[1:]
    synchrotron = hp.synfast([zero, zero, cl, zero], 32, new=True)[1:]
    frequencies, wanted = ["030", "044", "100", "143", "217", "353"], {"a": 60, "b": 120}
    for name, nu in ({n: float(n) for n in frequencies} | wanted).items():
        sky = (nu / 70) ** 4.6 / np.expm1(nu / 400) * dust / 5 + (nu / 70) ** -1.1 * synchrotron
        hp.write_map(tmp_path / f"{name}.fits", sky / planck_derivative(nu), column_names=[*"QU"])
    detectors = [{"name": n, "frequency": nu, "fwhm": 0, "noise": 1e-3} for n, nu in wanted.items()]
    block = {"sky": "none", "instrument": detectors, "mask": {"latitude": 15, "apodise": 25}}
    block["mask"]["taper"] = "smooth"
    carried = {"file": "{frequency}.fits", "frequencies": frequencies, "unit": "uK"}
    own = {"file": "{channel}.fits", "unit": "uK"}
    drawn, measured = (
        simulator(tmp_path, "B", (6, 26, 10), **block, **more)
        .spectra(flat_truth(0), np.random.default_rng(0), Reporter())
        .cross()
        for more in ({"foregrounds": carried}, {"foregrounds": own, "nside": 32})
    )
    assert drawn == pytest.approx(measured, rel=0.03)


def test_pysm_is_predicted_at_a_frequency_that_is_left_out(real_data):
    known = [27, 39, 145, 225, 280, 350, 410, 850]
    *maps, expected = (
        hp.read_map(real_data / f"pysm_d1s1/map_d1s1_equ_{nu:03d}ghz_r7_uKcmb_qu.fits")
        for nu in [*known, 93]
    )
    found = interpolation_weights(known, [smica.Channel("93", 93)]) @ maps
    assert np.std(found - expected) < 2e-4 * np.std(expected)
    with pytest.raises(smica.InputError, match="Add maps near it"):
        interpolation_weights(known[4:], [smica.Channel("30", 30)])


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"scale": {"radoi": 2}}, "Did you mean 'radio'"),
        ({"scale": {"radio": -1}}, "scale.radio"),
        ({"sky": "ground", "scale": {"sz_cib": 20}}, "Lower `sz_cib`"),
        ({"detectors": {"144": {"knee": 10}}}, "names '144'"),
        ({"detectors": {"143": {"slope": 3}}}, "negative `slope`"),
        ({"detectors": {"143": {"bandwidth": 30}}}, "fraction of the frequency"),
        ({"detectors": {"143": {"correlation": 0.5}}}, "Name the tube"),
        ({"instrument": "so_lat", "detectors": {"93": {"correlation": 0}}}, "one `correlation`"),
        ({"instrument": "wmap", "hits": "hits.fits"}, "`hits` or the detectors' `depth`"),
        ({"foregrounds": {"file": "{channel}.fits", "frequencies": ["30"]}}, "needs {frequency}"),
    ],
)
def test_bad_simulations_are_refused(block, message, tmp_path):
    with pytest.raises(smica.InputError, match=message):
        simulator(tmp_path, **block).spectra(flat_truth(1), np.random.default_rng(0), Reporter())
