"""The default and the blind models, on skies that they were not built from."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from hypothesis import given, settings
from hypothesis import strategies as st
from skies import LIKELIHOOD, ROOT, WIDE_BINS, cmb, planck_sky, quickstart, simulate

import cobaya_smica as smica
from cobaya_smica._util.progress import Reporter
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.campaign.plan import Plan
from cobaya_smica.cosmology.references import REFERENCES
from cobaya_smica.covariance.derivatives import dense
from cobaya_smica.inference.fisher import best_fit, fisher
from cobaya_smica.model.levels import upper_bounds
from cobaya_smica.model.observation import Observation
from cobaya_smica.model.parameters import Point
from cobaya_smica.results.nuisance_priors import implied_priors
from cobaya_smica.simulation.planck_sky import amplitude
from cobaya_smica.sky.shapes import power_law_dl

pytestmark = pytest.mark.filterwarnings("ignore:THE FIT IS TOO GOOD")


def campaign_sky(file, name, seed):
    simulator = next(s for s in Plan(ROOT / "yamls" / file).skies if s.name == name).simulator
    truth, rng = simulator.truth(), None if seed is None else np.random.default_rng(seed)
    return simulator.spectra(truth, rng, Reporter()), truth.spectra


@settings(max_examples=8)
@given(scale=st.floats(0.1, 100), seed=st.integers(0, 99))
def test_the_bound_on_radio_sources_follows_their_level(scale, seed):
    sky = planck_sky(3, radio=scale, infrared=0, cib=0, dust=0)
    data = Observation(simulate(sky, seed, WIDE_BINS), "split", 1)
    law = amplitude([100, 143, 217], "radio")
    _, bounds, seen = upper_bounds(data, law, data.binned(power_law_dl(data.ell, 0)))
    # The least of ten noisy bounds is below the truth on some skies.
    assert 0.6 * scale - 0.3 < bounds.min() < 1.2 * scale + 1
    assert seen < 1.05 * scale


def test_the_derivatives_are_those_of_the_matrix(result):
    problem, point = result.problem, result.point
    assert problem.part("foreground").component.anchors["dust_T"].bright
    found, steps = dense(problem.derivatives(point, result.free)), problem.values.precision + 1e-9
    for column, index in list(enumerate(np.flatnonzero(result.free)))[::3]:
        step = 0.01 / np.sqrt(steps[index]) * (np.arange(point.values.size) == index)
        high, low = (problem.matrix(Point(point.values + s, point.powers)) for s in (step, -step))
        expected = (high - low) / (2 * step[index])
        assert found[:, column] == pytest.approx(expected, abs=1e-6 * np.abs(expected).max())


def test_components_hold_what_their_names_say(result):
    for name in ("foreground", "ps", "cib"):
        spectrum = result.spectrum(name, "217").rebin(smica.Bins.linear(100, 2500, 600))
        assert np.all(spectrum.dl > 0)
    truth = planck_sky(5, cib=0, radio=0, infrared=0) - cmb()[:, None, None]
    dust = result.spectrum("foreground", "353").dl[:20]
    assert dust == pytest.approx((result.spectra.window @ truth[:2500, 3, 3])[:20], rel=0.3)


def test_a_ground_survey_keeps_the_cmb_where_foregrounds_are_fifty_times_brighter():
    spectra, truth = campaign_sky("validate_so.yaml", "T", None)
    fit = smica.fit(spectra)
    bands, far = fit.bandpowers, np.abs(spectra.bins.ell - 5000).argmin()
    assert fit.chi2 < 5 and bands.chi2(truth["TT"], "full") < 2 and bands.sigma[far] < 3


def test_b_modes_pay_for_the_complexity_that_the_sky_has():
    fits = [
        smica.fit(campaign_sky("validate_bmodes_r0.yaml", name, None)[0])
        for name in ("polarised", "polarised_varying")
    ]
    uniform, varying = (fit.model.components[1].complexity["moments"] for fit in fits)
    assert varying > 2 * uniform
    block = {"change": {"foreground": {"complexity": {"moments": 0.1}}}}
    bold = smica.fit(fits[0].spectra, smica.read_model(block))
    errors = [fit.bandpowers.sigma[3] for fit in (bold, *fits)]
    assert errors == sorted(errors) and "moments × 0.1" in bold.summary()


@given(widths=st.tuples(st.floats(1, 100), st.floats(1, 30), st.floats(1, 10)))
@settings(max_examples=5)
def test_errors_of_the_terms_own_shapes_give_their_own_priors(result, widths):
    bands, ell = result.bandpowers, np.arange(result.bandpowers.reach)
    shapes = [power_law_dl(ell, *shape) for shape in ((0, 3000), (-1.3, 3000), (-2.6, 500))]
    root = bands.window @ np.transpose(shapes) * widths
    priors, divergence = implied_priors(bands, root)
    assert divergence == pytest.approx(0, abs=0.01)
    assert max(np.array(list(priors.values())) / widths) > 0.9


def test_each_freedom_is_counted_once(result):
    def model(**options):
        info = quickstart(bandpowers=result.bandpowers)
        info["likelihood"][LIKELIHOOD] = {"bandpowers": result.bandpowers, **options}
        return info

    diagonal, full = fisher(get_model(model())), fisher(get_model(model(covariance="full")))
    assert diagonal.names[6:] == ["A_ps", "A_cib", "A_dust"] and len(full.names) == 6
    assert np.diag(diagonal.covariance)[:6] == pytest.approx(np.diag(full.covariance), rel=0.03)
    own = model()
    own["params"]["A_ps"] = {"prior": {"min": -1000, "max": 1000}}
    assert fisher(get_model(own)).covariance[6, 6] > 1.2 * diagonal.covariance[6, 6]


def test_planck_is_stable_under_cuts_and_as_precise_as_plik(real_data, tmp_path):
    text = (ROOT / "yamls/planck_pr3.yaml").read_text(encoding="utf-8")
    text = text.replace("lmin: 100, lmax: 2500", "lmin: 30, lmax: 2505").partition("\ncobaya:")[0]
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    whole = Analysis(tmp_path / "a.yaml", tmp_path, data_dir=real_data / "planck_pr3").spectra()

    def posterior(rows, lmin, model=None):
        inside = ~np.outer(whole.bins.lmin < lmin, np.isin(range(3), rows))
        cut = replace(whole, present=whole.present & inside[:, None] & inside[:, :, None]).cut()
        best = best_fit(
            get_model(quickstart("planck_tt", bandpowers=smica.fit(cut, model).bandpowers))
        )
        return best.point[:6], np.diag(best.covariance)[:6] ** 0.5, best.names[:6]

    means, sigmas, names = posterior([], 0)
    plik = REFERENCES["planck2018_tt"]
    centres, errors = (np.array([table[n] for n in names]) for table in (plik.means, plik.sigmas))
    assert np.all(np.abs(means - centres) < 0.75 * errors) and np.all(sigmas < 1.2 * errors)
    rigid, widths, _ = posterior([], 0, smica.read_model("parametric"))
    assert np.all(np.abs(rigid - centres) < 0.4 * errors) and np.all(widths < 1.05 * errors)
    for rows, lmin in (([0, 1, 2], 100), ([2], 400), ([0], 250)):
        assert np.abs((posterior(rows, lmin)[0] - means) / sigmas).max() < 0.4


def test_the_blind_model_finds_bright_dust_and_refuses_to_guess():
    sky = planck_sky(4, cib=0, radio=0, infrared=0)
    fit = smica.fit(simulate(sky, 0, WIDE_BINS), smica.read_model("blind"))
    dust, (law, sigma) = (sky - cmb()[:, None, None])[200, 3], fit.law("foreground")
    assert np.abs(law[:, 0] - dust / dust[3]) == pytest.approx(0, abs=3 * sigma.max())
    clean = simulate(planck_sky(3, cib=0, radio=0, infrared=0, dust=0), 0, WIDE_BINS)
    with pytest.raises(smica.FitError, match="no foreground of free SED is detected"):
        smica.fit(clean, smica.read_model("blind"))
    nearly = np.array([1, 1.01, 1.03])
    mimic = cmb()[:, None, None] * (1 + np.outer(nearly, nearly))
    with pytest.raises(smica.FitError, match=r"cannot be told from the CMB|could not tell"):
        smica.fit(simulate(mimic, 0, WIDE_BINS), smica.read_model("blind"))


def test_the_dimension_of_b_modes_is_beside_the_moments():
    spectra = campaign_sky("validate_bmodes_r0.yaml", "polarised_varying", 0)[0]
    scan = smica.suggest_dimension(spectra.select(["40", "78", "140", "235", "402"]))
    assert isinstance(scan.best.fit.model.components[1], smica.Moments)
    assert "with their moments" in scan.advice()


def test_the_blind_model_adds_no_sed_to_fit_the_noise_of_many_channels():
    spectra = campaign_sky("validate_bmodes_r0.yaml", "polarised", 2)[0]
    fit = smica.fit(spectra, smica.read_model("blind"))
    assert [component.name for component in fit.model.components] == ["cmb", "foreground"]
