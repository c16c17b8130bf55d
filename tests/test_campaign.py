import csv
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from skies import ROOT, command

import cobaya_smica as smica
from cobaya_smica.analysis.truth import Truth
from cobaya_smica.campaign.plan import Plan
from cobaya_smica.campaign.trial import run_trial
from cobaya_smica.io.template import read_template
from cobaya_smica.sky.fiducial import fiducial

CAMPAIGN = f"""
seeds: 8
skies: [set1]
simulation: {{frequencies: [100, 143, 217]}}
bins: {{lmin: 100, lmax: 2000, width: 50}}
models:
  default:
  =degenerate: {{components: [cmb, {{type: source, sed: cmb}}]}}
likelihoods:
  frozen:
    cobaya: {ROOT / "yamls/cobaya/quickstart.yaml"}
    params: {{A_dust: 0}}
    test: {{ns: 1}}
priors: {{tau: 1e-2}}
"""


def rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign")
    (folder / "c.yaml").write_text(CAMPAIGN)
    return folder, command("campaign", "c.yaml", "-o", "out", "--workers", 2, cwd=folder)


def test_the_summary_is_that_of_the_runs(finished):
    folder, done = finished
    assert done.returncode == 0, done.stderr
    summary, runs = rows(folder / "out/summary.csv"), rows(folder / "out/runs.csv")
    assert list(summary[0]) == ["case", "parameter", "bias", "bias_error", "scatter", "coverage"]
    assert {"ombh2", "ns", "H0"} <= {row["parameter"] for row in summary}
    for row in summary:
        own = [r for r in runs if (r["case"], r["parameter"]) == (row["case"], row["parameter"])]
        pulls = np.array([(float(r["value"]) - float(r["truth"])) / float(r["sigma"]) for r in own])
        expected = (
            pulls.mean(),
            pulls.std(ddof=1) / 8**0.5,
            pulls.std(ddof=1),
            np.mean(np.abs(pulls) < 1),
        )
        assert list(map(float, list(row.values())[2:])) == pytest.approx(expected, abs=2e-3)
        assert abs(pulls.mean()) < 1.2
        assert pulls.std() > 0.35  # for tau, only if its prior is drawn anew
        if row["parameter"] == "tau":
            assert float(own[0]["sigma"]) == pytest.approx(0.01, rel=0.05)
        if row["parameter"] == "ns":
            gaussian = [((float(r["value"]) - 1) / float(r["sigma"])) ** 2 for r in own]
            assert [float(r["delta_chi2"]) for r in own] == pytest.approx(gaussian, rel=0.15)


def test_failures_are_counted_and_products_are_made(finished):
    folder, done = finished
    failures = rows(folder / "out/failures.csv")
    assert len(failures) == 16
    assert all("degenerate" in row["error"] for row in failures)
    assert "8 run(s) failed" in done.stderr
    template = read_template(folder / "out/templates/set1_default.txt", np.array([100, 1999]), 2000)
    assert np.abs(template[1000:]).max() < 50
    assert {file.stem for file in (folder / "out/figures").glob("*.pdf")} == {
        f"{name}_set1" for name in ("residuals", "template", "sources", "cmb_law", "parameters")
    }


@pytest.mark.usefixtures("no_drawing")
def test_bad_fits_are_counted_and_kept_only_if_accepted(tmp_path):
    text = "seeds: 2\nskies: [set1]\nbins: {lmin: 100, lmax: 600, width: 50}\n"
    text += "models: {right: , wrong: {components: [cmb]}}\n"
    for accept in (False, True):
        (tmp_path / "c.yaml").write_text(f"{text}accept_bad_fit: {accept}")
        right, wrong = smica.run_campaign(tmp_path / "c.yaml", tmp_path, workers=1).fits
        assert (right.bad_fits, wrong.bad_fits, len(wrong.failures)) == (0, 2, 2 * (not accept))
        assert ("BAD FIT" in (tmp_path / "summary.md").read_text(encoding="utf-8")) == accept
        marked = {row["case"] for row in rows(tmp_path / "fits.csv") if row.get("verdict")}
        assert marked == ({"set1/wrong"} if accept else set())
    assert len(rows(tmp_path / "old1/failures.csv")) == 2


def test_a_refits_own_bad_fit_is_counted_and_ends_no_campaign(tmp_path):
    text = "seeds: 2\nskies: [set1]\nbins: {lmin: 100, lmax: 600, width: 50}\nlikelihoods:\n"
    refit = "{model: {components: [cmb]}, sample: []}"
    text += f"  own: {{cobaya: {ROOT / 'yamls/cobaya/joint.yaml'}, refit: {refit}}}\n"
    (tmp_path / "c.yaml").write_text(text)
    sky = Plan(tmp_path / "c.yaml").skies[0]
    keys = [case.key for case in Plan(tmp_path / "c.yaml").cases(sky)]
    truth = Truth(None, {name: fiducial(name, 600) for name in ("TT", "TE", "EE", "BB")})
    records = run_trial(tmp_path / "c.yaml", 0, 0, truth, keys, tmp_path, strict=True)
    assert [records[key]["bad_fit"] for key in keys] == [False, True]
    assert "DOES NOT FIT" in records[keys[1]]["error"]


def test_a_killed_campaign_resumes_to_the_same_result(finished):
    folder, program = finished[0], Path(sys.executable).with_name("cobaya-smica")
    arguments = ["campaign", "c.yaml", "-o", "killed", "--workers", "1"]
    with subprocess.Popen([program, *arguments], cwd=folder) as process:
        while len(list(folder.glob("killed/runs/*/[0-9].json"))) < 3:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert "of 8 skies are done already" in command(*arguments, cwd=folder).stdout
    assert (folder / "killed/runs.csv").read_text() == (folder / "out/runs.csv").read_text()


def test_two_mpi_ranks_give_the_same_result(finished):
    pytest.importorskip("mpi4py")
    folder, program = finished[0], Path(sys.executable).with_name("cobaya-smica")
    done = command(
        "-n", 2, program, "campaign", "c.yaml", "-o", "mpi", program="mpiexec", cwd=folder
    )
    assert done.stdout.count("The results are in") == 1, done.stderr
    assert (folder / "mpi/runs.csv").read_text() == (folder / "out/runs.csv").read_text()


def test_chains_agree_with_best_fits(tmp_path):
    text = f"""
seeds: 2
fields: B
simulation: {{sky: none, instrument: litebird, cosmology: {{r: 0.05}}}}
bins: {{lmin: 30, lmax: 200, width: 10}}
models: {{alone: {{components: [cmb]}}}}
likelihoods: {{r: {ROOT / "yamls/cobaya/bmodes.yaml"}}}
inference: """
    found = []
    for inference in ("best_fit", "chains"):
        (tmp_path / "c.yaml").write_text(text + inference)
        found.append(smica.run_campaign(tmp_path / "c.yaml", tmp_path).inferences[0].estimates["r"])
    assert np.all(np.abs(found[1].value - found[0].value) < 0.3 * found[0].sigma)
    assert found[1].sigma == pytest.approx(found[0].sigma, rel=0.2)
    assert np.all(np.abs(found[0].value - 0.05) < 3 * found[0].sigma)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("skies: [set1]", "skies: [set4]", "no `sky` 'set4'"),
        ("seeds", "seed", "`seed` is not a known key"),
        ("{frequencies: [100, 143, 217]}", "{nside: 64}", "reaches l = 192"),
        ("{frequencies: [100, 143, 217]}", "{instrument: [{name: a, fwhm: 1}]}", "frequency"),
        ("params: {A_dust: 0}", "refit: {sample: [x]}", "no SmicaRefit"),
    ],
)
def test_faulty_campaigns_are_refused(tmp_path, old, new, message):
    (tmp_path / "c.yaml").write_text(CAMPAIGN.replace(old, new))
    with pytest.raises(smica.InputError, match=f"c.yaml.*{message}"):
        Plan(tmp_path / "c.yaml")


def test_the_truth_has_the_helium_of_the_inference(tmp_path):
    (tmp_path / "c.yaml").write_text(CAMPAIGN.replace("A_dust: 0", "YHe: 0.24"))
    assert Plan(tmp_path / "c.yaml").skies[0].simulator.truth().parameters.means["YHe"] == 0.24


@pytest.mark.parametrize(
    "file",
    [
        f
        for f in sorted((ROOT / "yamls").glob("*.yaml"))
        if "seeds:" in f.read_text(encoding="utf-8")
    ],
    ids=lambda f: f.stem,
)
def test_the_shipped_campaigns_are_valid(file, request):
    needs_maps = "--data-dir" in file.read_text(encoding="utf-8")
    plan = Plan(file, request.getfixturevalue("real_data") if needs_maps else None)
    names = [case.name for sky in plan.skies for case in plan.cases(sky)]
    assert len(set(names)) == len(names) > 0


def test_a_sky_has_its_own_fields_bins_and_folder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/band.txt").write_text("130 1\n160 1\n", encoding="utf-8")
    (tmp_path / "c.yaml").write_text(
        """
        seeds: 2
        bins: {edges: [30, 50]}
        skies:
          usual:
          own: {fields: [T, E], bins: {edges: [30, 70]}, detectors: {143: {bandpass: band.txt}}}
        """,
        encoding="utf-8",
    )
    plan = Plan(tmp_path / "c.yaml", tmp_path / "data")
    found = [(sky.simulator.fields, sky.simulator.lmax) for sky in plan.skies]
    assert found == [(("T",), 50), (("T", "E"), 70)]
    assert tmp_path / "data/band.txt" in plan.inputs()
