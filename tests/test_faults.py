"""Runs that are killed, starved of disk, crowded or given changed data."""

import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from skies import ROOT, command

import cobaya_smica as smica
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.cli import main

SIMULATION = """
data:
  simulation: {sky: set1, frequencies: [100, 143, 217], fsky: 0.7}
bins: {lmin: 10, lmax: 70, width: 10}
"""
# The run dies as it is about to put a given file in place, when its scratch copy is half written.
DYING = """
import os, pathlib, sys
from cobaya_smica.cli import main
victim, replace = sys.argv.pop(1), pathlib.Path.replace
def dying(scratch, path):
    if pathlib.Path(path).name == victim:
        os.truncate(scratch, scratch.stat().st_size // 2)
        os._exit(9)
    return replace(scratch, path)
pathlib.Path.replace = dying
main()
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults") / "a folder, é"
    folder.mkdir()
    (folder / "s.yaml").write_text(SIMULATION)
    Analysis(folder / "s.yaml", folder).simulate(32)
    Analysis(folder / "analysis.yaml", folder / "whole").run()
    return folder


def results(folder):
    """Every file but figures, whose bytes hold a date, and SACC files, whose windows have ids."""
    files = {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}
    exact = (
        name for name in files if name.endswith((".csv", ".txt")) or re.match(r"maps.*fits", name)
    )
    return sorted(files), [files[name].read_bytes() for name in sorted(exact)]


def test_a_run_killed_in_each_stage_ends_the_same(whole):
    arguments = ["run", str(whole / "analysis.yaml"), "-o", str(whole / "killed")]
    for victim in ("spectra.fits", "fit.npz", "cmb_unbiased.fits"):
        done = subprocess.run([sys.executable, "-c", DYING, victim, *arguments], check=False)
        assert done.returncode == 9
        assert not list((whole / "killed").rglob(victim))
    assert command(*arguments).returncode == 0
    assert results(whole / "killed") == results(whole / "whole")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_is_explained_and_loses_nothing(whole, tmp_path, monkeypatch, code):
    def refuse(scratch, path):
        raise OSError(code, os.strerror(code))

    shutil.copytree(whole / "whole", tmp_path, dirs_exist_ok=True)
    (tmp_path / "stages.json").unlink()
    before = (tmp_path / "spectra.fits").read_bytes()
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match=r"spectra\.fits"):
        smica.Spectra.load("example:planck_sim").save(tmp_path / "spectra.fits")
    monkeypatch.setattr(sys, "argv", ["", "run", str(whole / "analysis.yaml"), "-o", str(tmp_path)])
    with pytest.raises(SystemExit, match=f"{re.escape(str(tmp_path))}.*{os.strerror(code)}"):
        main()
    assert (tmp_path / "spectra.fits").read_bytes() == before
    assert not list(tmp_path.glob(".partial*"))


def test_a_changed_map_runs_the_stages_again(whole, tmp_path):
    shutil.copytree(whole, copy := tmp_path / "copy")
    analysis = copy / "analysis.yaml"
    assert command("run", analysis, "-o", copy / "whole").stdout.count("unchanged") == 3
    first, second = copy / "map1_100_split1.fits", copy / "map2_143_split1.fits"
    first.rename(copy / "spare"), second.rename(first), (copy / "spare").rename(second)
    assert "unchanged" not in command("fit", analysis, "-o", copy / "whole").stdout
    assert not list((copy / "whole/maps").glob("*.fits"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fsky: 0.7", "nside: 16384", "up to 8192"),
        ("fsky: 0.7", "splits: 30", "limit of 64"),
        ("lmax: 70", "lmax: 20000", "l = 10000"),
        ("lmax: 70, width: 10", "lmax: 9000, width: 1", "5000 bins"),
    ],
)
def test_sizes_past_a_limit_are_refused_before_any_work(tmp_path, old, new, message):
    (tmp_path / "s.yaml").write_text(SIMULATION.replace(old, new))
    with pytest.raises(smica.InputError, match=message):
        Analysis(tmp_path / "s.yaml", tmp_path / "out").run()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("width", "message"), [(15, "limits of a fit"), (1, "binned spectra")])
def test_64_maps_in_many_bins_are_refused_before_any_file(tmp_path, width, message):
    frequencies = (70 * 1.06**n for n in range(32))
    detectors = [{"name": f"{f:.0f}", "frequency": f, "fwhm": 5, "noise": 60} for f in frequencies]
    text = f"data: {{simulation: {{sky: none, instrument: {detectors}}}}}\n"
    (tmp_path / "s.yaml").write_text(text + f"bins: {{lmin: 10, lmax: 2500, width: {width}}}")
    with pytest.raises(smica.InputError, match=message):
        Analysis(tmp_path / "s.yaml", tmp_path / "out").run()
    assert not list(tmp_path.glob("out/[!.]*"))


def test_cobaya_run_loads_no_map_or_plotting_library():
    code = (
        "import sys; from cobaya import get_model; get_model(sys.argv[1]); "
        "print({'matplotlib', 'ducc0', 'healpy', 'camb'} & set(sys.modules))"
    )
    done = command("-c", code, ROOT / "yamls/cobaya/quickstart.yaml", program="python")
    assert done.stdout.splitlines()[-1] == "set()"
