import csv

import numpy as np
import pytest
from cobaya import run
from getdist import MCSamples
from skies import command

from cobaya_smica import InputError
from cobaya_smica.cosmology.references import REFERENCES, Reference
from cobaya_smica.report.chains import load_run
from cobaya_smica.report.shifts import ShiftTable

LABEL = "=a_b 5% & $x"


def chain(root, ns=0.97, burn=0, sampler="mcmc"):
    """CosmoMC-style files of a known Gaussian, after `burn` rows that are far away."""
    values = np.random.default_rng(0).normal([0.0222, ns, 0], [0.0002, 0.004, 1], (20_000, 3))
    values[:burn, 1] += 1
    names = ["omegabh2", "ns", "my_param"]
    MCSamples(samples=values, names=names, loglikes=np.zeros(20_000), sampler=sampler).saveAsText(
        str(root)
    )
    root.with_suffix(".properties.ini").write_text(f"sampler={sampler}\n")
    return root


def test_shifts_against_a_reference_and_a_truth(tmp_path):
    one = load_run(chain(tmp_path / "a", burn=4000))
    row = ShiftTable([one], REFERENCES["planck2018_tt"]).rows["a", "ns"]
    assert row.shift == pytest.approx((0.97 - 0.9629) / 0.0062, abs=0.02)
    row = ShiftTable([one], Reference("input", {"ombh2": 0.022}, {})).rows["a", "ombh2"]
    assert (row.shift, row.reference_sigma) == (pytest.approx(1, abs=0.03), None)
    assert one.r_minus_1 < 0.01


def test_an_unconverged_chain_is_marked(tmp_path):
    table = ShiftTable([load_run(chain(tmp_path / "a", burn=9000))], None)
    assert "NOT CONVERGED" in table.markdown()
    assert "NOT CONVERGED" in table.latex()


def test_burn_in_is_removed_once_and_only_from_an_mcmc(tmp_path):
    assert load_run(chain(tmp_path / "nested", sampler="nested")).samples.numrows == 20_000
    info = {
        "likelihood": {"gauss": lambda x: -0.5 * x**2},
        "params": {"x": {"prior": [-9, 9], "ref": 0, "proposal": 1}},
        "sampler": {"mcmc": {"max_samples": 1000, "Rminus1_stop": 0, "seed": 0}},
        "output": str(tmp_path / "c"),
    }
    run(info)
    run(info | {"post": {"suffix": "p", "skip": 0.5}})
    assert load_run(tmp_path / "c.1.txt").samples.numrows == 700
    assert load_run(tmp_path / "c.post.p").samples.numrows == 500


def test_the_command_keeps_labels_as_text(tmp_path):
    roots = chain(tmp_path / "a"), chain(tmp_path / "b", ns=0.962)
    labels = ("--label", LABEL, "--label", "_b")
    done = command("report", *roots, *labels, "--reference", roots[1], "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert LABEL in done.stdout
    assert len([file for file in (tmp_path / "out").glob("[!.]*") if file.stat().st_size]) == 7
    rows = list(csv.DictReader((tmp_path / "out/shifts.csv").read_text().splitlines()))
    assert ",".join(rows[0]) == "run,parameter,mean,sigma,reference,reference_sigma,shift"
    assert (rows[1]["run"], rows[1]["parameter"]) == ("'" + LABEL, "ns")
    assert float(rows[1]["shift"]) == pytest.approx(2, abs=0.03)
    assert r"=a\_b 5\% \& \$x" in (tmp_path / "out/shifts.tex").read_text()


def test_bad_chains(tmp_path):
    with pytest.raises(InputError, match="no chains here"):
        load_run(tmp_path / "absent" / "a")
    (tmp_path / "a.1.txt").write_text("1 2 3\n1 2 3\n")
    with pytest.raises(InputError, match="getdist cannot read"):
        load_run(tmp_path / "a")
