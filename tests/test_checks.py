"""The consistency checks: their shifts and scatter, what they blame, and the command."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import yaml
from cobaya.model import get_model
from hypothesis import given
from hypothesis import strategies as st
from skies import ROOT, planck_sky, quickstart, simulate
from typer.testing import CliRunner

import cobaya_smica as smica
from cobaya_smica.analysis.cobaya_file import CobayaFile
from cobaya_smica.checks import suite
from cobaya_smica.checks.command import check_analysis
from cobaya_smica.checks.findings import Findings
from cobaya_smica.checks.instrument import instrument_tests
from cobaya_smica.checks.linear import LinearFit
from cobaya_smica.checks.nulls import channel_nulls, parity_nulls
from cobaya_smica.checks.outcome import Outcome, broad_bands, shift_chi2
from cobaya_smica.checks.rungs import quiet_fit, rung_test
from cobaya_smica.checks.splits import split_nulls
from cobaya_smica.checks.subsets import subset_tests
from cobaya_smica.checks.suite import check
from cobaya_smica.checks.tables import save_findings
from cobaya_smica.checks.theory import linear_theory, usual_cosmology
from cobaya_smica.checks.whitened import Whitened
from cobaya_smica.cli.app import app
from cobaya_smica.inference.fisher import best_fit
from cobaya_smica.simulation.distortion import Distortion
from cobaya_smica.simulation.emissions import coherent
from cobaya_smica.simulation.instruments import PLANCK_HFI
from cobaya_smica.simulation.matrices import draw_spectra
from cobaya_smica.simulation.skies import mean_dl
from cobaya_smica.sky.fiducial import fiducial

BINS = smica.Bins.linear(100, 2020, 80)
QUICKSTART = ROOT / "yamls" / "cobaya" / "quickstart.yaml"
ALONE = smica.Model([smica.CMB()])
LCDM = ["ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns"]


@cache
def cmb_sky(fields):
    theory = {name: fiducial(name, 2020) for name in ("TT", "TE", "EE", "BB")}
    return mean_dl([coherent(np.ones(3), theory)], fields)


def observe(seed, fields="TEB", splits=2, **errors):
    """The CMB alone at 100, 143 and 217 GHz, with errors by channel, as in c143={"angle": 1}."""
    detectors = [replace(d, **errors.get(f"c{d.name}", {})) for d in PLANCK_HFI[:3]]
    sky = Distortion.of(detectors, 2020).apply(cmb_sky(fields), fields, fields)
    rng = np.random.default_rng(seed)
    return draw_spectra(sky, detectors, BINS, fsky=0.5, splits=splits, rng=rng, fields=fields)


def linear(result, cobaya=None):
    cobaya = CobayaFile(cobaya, ROOT) if cobaya else usual_cosmology(result.spectra.fields)
    return LinearFit(result, linear_theory(cobaya, result), Whitened(result))


def outcomes(*tests):
    return {test.name: test for group in tests for test in group if isinstance(test, Outcome)}


def with_spectra(fit, spectra):
    """A linear fit, with other data in place of its own."""
    data = fit.space.data
    change = data.matrices - replace(data, spectra=spectra).matrices
    return fit.less(fit.space.whitening.residual(change * data.present))


@pytest.fixture
def no_rungs(monkeypatch):
    monkeypatch.setattr(suite, "fit_rungs", lambda main, own: [])


def laplace(spectra, **options):
    bandpowers = smica.fit(spectra, ALONE).bandpowers
    with get_model(quickstart(bandpowers=bandpowers, covariance="full", **options)) as model:
        best = best_fit(model)
    order = [best.names.index(name) for name in LCDM]
    return best.point[order], np.diag(best.covariance)[order]


def test_shifts_are_those_of_analysing_the_part_afresh(tmp_path):
    """For nested data, the variance of a shift is the difference of the two variances."""
    spectra = observe(0, "T")
    (tmp_path / "lcdm.yaml").write_text(yaml.safe_dump(quickstart(nuisance=[], covariance="full")))
    main = linear(smica.fit(spectra, ALONE), tmp_path / "lcdm.yaml")
    order, tests = [main.theory.names.index(name) for name in LCDM], outcomes(subset_tests(main))
    point, variance = laplace(spectra, nuisance=[])
    sigma = np.sqrt(variance)
    assert np.abs(main.values[order] - point).max() < 0.03 * sigma.max()
    assert main.sigma[order] == pytest.approx(sigma, rel=0.02)
    edge = int(tests["high l"].remark.split()[-1])
    parts = {"without 143": spectra.select(["100", "217"]), "high l": spectra.cut(lmin=edge)}
    for name, part in parts.items():
        other, wider = laplace(part, nuisance=[])
        assert tests[name].shift[order] == pytest.approx((other - point) / sigma, abs=0.1)
        assert tests[name].expected[order] == pytest.approx((wider / variance - 1) ** 0.5, abs=0.1)


def test_every_test_scatters_as_expected_on_simulations():
    main = linear(smica.fit(observe(0), ALONE))
    draws = []
    for seed in range(1, 41):
        spectra = observe(seed)
        fit = with_spectra(main, spectra)
        groups = subset_tests, instrument_tests, channel_nulls, parity_nulls
        draws.append(outcomes(*(group(fit) for group in groups), split_nulls(spectra)))
    assert {"without 100", "low l", "TE alone", "null EB", "angle of 217"} <= set(draws[0])
    for name, first in draws[0].items():
        tests = [draw[name] for draw in draws]
        if name != "BB alone":  # which the priors decide, and those are not drawn
            mean = np.mean([test.chi2 for test in tests])
            assert abs(mean - first.dof) < 3.5 * np.sqrt(2 * first.dof / len(tests)), name
    for name in ("without 143", "low l", "high l", "TT alone", "TE alone"):
        pulls = np.array([(draw[name].shift / draw[name].expected)[:3] for draw in draws])
        assert pulls.std() == pytest.approx(1, abs=0.25), name


def test_two_models_differ_as_expected_on_simulations():
    """A sky with dust of one power law, fitted with that law and with its power free."""
    dust = {"type": "source", "sed": "modified_blackbody", "pivot": "217"}
    models = [smica.read_model({"components": ["cmb", dust | x]}) for x in ({}, {"index": -2.6})]
    spectra = observe(0, "T")
    main = linear(smica.fit(spectra, models[0]))
    other = LinearFit(smica.fit(spectra, models[1]), main.theory, main.space)
    tests = [
        rung_test(with_spectra(main, draw), "shaped", with_spectra(other, draw))
        for draw in (observe(seed, "T") for seed in range(200))
    ]
    plain = [test for test in tests if not test.remark]
    assert len(plain) > 185
    pulls = np.array([test.shift / test.expected for test in plain])
    assert np.sqrt(np.mean(pulls[:, [0, 1, 2, 5]] ** 2)) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("errors", "test", "words", "size"),
    [
        ({"c143": {"beam_error": 0.01}}, "beam of 143", "channel 143, as if the beam", 1.0),
        ({"c217": {"angle": 1.0}}, "angle of 217", "channel 217, as if the polarisation angle", 1),
        ({"c100": {"leakage": (0.004, 0.004)}}, "E leakage of 100", "leakage of T into E", None),
        ({"c100": {"efficiency": 0.9}}, "efficiency of 100", "channel 100", -10),
    ],
)
def test_it_names_and_measures_an_error_of_the_instrument(errors, test, words, size, no_rungs):
    findings = check(observe(1, **errors), ALONE)
    assert findings.alarm
    assert findings.worst.name == test
    assert words in findings.sentence()
    assert findings.unexplained == []
    if size:
        value, sigma = map(float, findings.worst.remark.rstrip("%°").split(" ± "))
        assert abs(value - size) < 3 * sigma + 0.03 * abs(size)


def test_a_model_that_strains_its_priors_is_no_evidence_against_the_main_one():
    findings = check(simulate(planck_sky(4), 0, smica.Bins.linear(100, 200, 100)))
    assert "misfits" in findings.tests["parametric model"].remark
    assert not findings.alarm
    assert dict(findings.skipped)["low against high l"] == "the data have one bin"


def test_a_foreground_that_the_model_lacks_raises_an_alarm():
    findings = check(simulate(planck_sky(3), 0, BINS), replace(ALONE, calibration=0.02))
    assert findings.worst.kind == "model"
    assert "points to the foregrounds" in findings.sentence()


def test_it_places_a_spike_that_only_the_verdict_sees(no_rungs):
    spectra = simulate(planck_sky(3), 3, smica.Bins.linear(100, 2020, 10))
    dl = spectra.dl.copy()
    for q, sign in ((140, 1), (141, -1)):
        dl[q, :2, 4:] = dl[q, 4:, :2] = dl[q, 0, 4] + 800 * sign
    sentence = check(replace(spectra, dl=dl)).sentence()
    assert "the model does not fit" in sentence
    assert "worst at l = 1" in sentence


def test_it_runs_where_no_cosmology_comes_near(no_rungs):
    """Every spectrum has a ripple of 30% from bin to bin."""
    spectra = observe(0, "T")
    ripple = 1 + 0.3 * (-1.0) ** np.arange(len(BINS))
    findings = check(replace(spectra, dl=spectra.dl * ripple[:, None, None]), ALONE)
    assert "the cosmology does not fit" in findings.sentence()
    assert all(np.isfinite(test.chi2) for test in findings.tests.values())


def test_a_clean_sky_passes_and_every_missing_test_has_a_reason():
    findings = check(simulate(planck_sky(3), 3, BINS), cobaya=QUICKSTART)
    assert not findings.alarm
    assert findings.sentence() == f"Nothing is amiss: all {len(findings.tests)} tests pass."
    assert "parametric model" in findings.tests
    reasons = dict(findings.skipped)
    assert reasons["each field alone"] == "the data have only TT"
    assert "B in `fields`" in reasons["null EB"]
    assert "A_ps" not in findings.parameters


@pytest.mark.parametrize("splits", [2, 4])
def test_a_miscalibrated_split_is_named(splits):
    spectra = observe(2, "T", splits)
    gains = np.ones(3 * splits)
    gains[2 * splits] = 1.004
    tests = outcomes(split_nulls(replace(spectra, dl=spectra.dl * np.outer(gains, gains))))
    assert [name for name, test in tests.items() if test.pte_alone < 1e-3] == ["null splits 217"]


def test_unequal_depth_is_no_fault_of_splits_but_shared_noise_is():
    spectra = observe(3, "T", 4)
    noise = np.einsum("qii->qi", spectra.coadded() - spectra.cross())[:, 1]
    deeper, shared = spectra.dl.copy(), spectra.dl.copy()
    deeper[:, 4, 4] += 2 * noise
    shared[:, [4, 6], [6, 4]] += 0.1 * noise[:, None]
    assert outcomes(split_nulls(replace(spectra, dl=deeper)))["null splits 143"].pte_alone > 0.01
    assert outcomes(split_nulls(replace(spectra, dl=shared)))["null splits 143"].pte_alone < 1e-6


@pytest.mark.parametrize(("form", "averaged"), [("split", True), ("full", False)])
def test_a_reader_gives_the_sum_of_spectra(form, averaged):
    spectra = replace(observe(0, "TE").cut(lmax=600), averaged_te=averaged)
    space = Whitened(quiet_fit(spectra, replace(ALONE, form=form)))
    weights = np.random.default_rng(0).standard_normal((6, 6))
    reader, usable = space.reader(weights)
    matrices = space.data.matrices
    matrices = (matrices + matrices[:, *space.data.twin]) / 2
    read = np.einsum("qm,qm->q", reader[..., 0], space.whitening.residual(matrices))
    assert usable.all()
    assert read == pytest.approx(np.tensordot(matrices, space.data.to_rows(weights)), rel=1e-6)


@given(st.lists(st.tuples(st.booleans(), st.floats(0.1, 1e4)), min_size=1, max_size=60))
def test_broad_bands_are_runs_that_hold_each_usable_bin_once(rows):
    usable, modes = map(np.array, zip(*rows, strict=True))
    bands = broad_bands(usable, modes)
    assert np.array_equal(bands.sum(axis=1), usable)
    assert bands.shape[1] <= 8
    assert not usable.any() or np.all(np.diff(bands[usable].argmax(axis=1)) >= 0)


@given(st.integers(0, 1000))
def test_derived_parameters_and_units_do_not_change_the_chi2_of_a_shift(seed):
    rng = np.random.default_rng(seed)
    shift, root = rng.standard_normal(3), 30 * np.eye(3) + rng.standard_normal((3, 3))
    derive = np.vstack([np.eye(3), rng.standard_normal((2, 3))]) * np.logspace(-4, 2, 5)[:, None]
    scatter = root @ root.T
    found = shift_chi2(derive @ shift, derive @ scatter @ derive.T, derive @ derive.T)
    assert found == pytest.approx((shift @ np.linalg.solve(scatter, shift), 3), rel=1e-3)


def test_the_probability_allows_for_the_number_of_tests():
    """A chi² of 9 for one degree of freedom has the probability 0.0027."""
    tests = {str(i): Outcome(str(i), "null", "there", 9.0 * (i == 0), 1) for i in range(20)}
    assert Findings({}, {"0": tests["0"]}, [], smica.Verdict()).alarm
    findings = Findings({}, tests, [], smica.Verdict())
    assert findings.pte("0") == pytest.approx(1 - (1 - 0.0027) ** 20, rel=1e-3)
    assert not findings.alarm


def test_a_model_that_cannot_be_fitted_has_a_stand_in(no_rungs):
    twice = smica.Model([smica.CMB(), smica.Source("copy", sed="cmb")])
    findings = check(simulate(planck_sky(3), 3, BINS), twice)
    assert "default model stands in" in findings.stand_in
    assert "degenerate" in findings.stand_in
    assert findings.alarm
    assert "the model cannot be fitted" in findings.sentence()


def analysis_of(spectra, folder, **keys):
    spectra.save(folder / "data.fits")
    (folder / "a.yaml").write_text(yaml.safe_dump({"data": {"sacc": "data.fits"}, **keys}))
    return folder / "a.yaml"


def test_the_command_explains_a_bad_fit(tmp_path, no_drawing):
    spectra = observe(4, "T", c143={"beam_error": 0.05})
    odd = replace(spectra.channels[0], name="=a_$&")
    spectra = replace(spectra, channels=(odd, *spectra.channels[1:]))
    file, out = analysis_of(spectra, tmp_path, model={"components": ["cmb"]}), tmp_path / "out"
    run = CliRunner().invoke(app, ["check", str(file), "-o", str(out)])
    assert run.exit_code == 0
    last = run.stdout.splitlines()[-1]
    assert last.startswith("Something is amiss: the model does not fit")
    assert "channel 143, as if the beam" in last
    with (out / "checks.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0])[:5] == ["test", "parameter", "shift", "expected", "pte"]
    assert all(0 <= float(row["pte_alone"]) <= float(row["pte"]) <= 1 for row in rows)
    assert all(np.isfinite(float(row["shift"]) / float(row["expected"])) for row in rows)
    assert {row["verdict"] for row in rows} == {"BAD FIT"}
    latex = (out / "checks.tex").read_text(encoding="utf-8")
    assert r"without =a\_\$\&" in latex
    assert latex.isascii()

    analysis_of(observe(5, "T"), tmp_path, model={"components": ["cmb"]})
    assert CliRunner().invoke(app, ["fit", str(file), "-o", str(out)]).exit_code == 0
    assert not (out / "checks.csv").exists()
    assert (out / "old1" / "checks.csv").exists()


def test_it_spares_a_file_that_it_did_not_write(tmp_path):
    (tmp_path / "checks.csv").write_text("mine")
    with pytest.raises(smica.InputError, match="did not write this file"):
        check_analysis(analysis_of(observe(0, "T"), tmp_path), tmp_path)


def test_b_modes_of_a_release_with_a_refit(real_data, tmp_path):
    """The release's own likelihood peaks at r = 0.045."""
    spectra = smica.read_cmblikes(
        real_data / "bkp" / "BKPlanck_detset_comb_dust.dataset", fields="B"
    )
    model = smica.read_model(yaml.safe_load((ROOT / "yamls" / "bkp.yaml").read_text())["model"])
    findings = check(spectra, model, ROOT / "yamls" / "cobaya" / "bkp.yaml")
    assert list(findings.parameters) == ["r"]
    assert findings.parameters["r"].value == pytest.approx(0.045, abs=0.005)
    assert dict(findings.skipped)["nulls between splits"] == "the data have no splits"
    save_findings(findings, tmp_path)
    assert (tmp_path / "checks.pdf").stat().st_size > 10_000
