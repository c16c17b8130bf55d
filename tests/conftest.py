import os

# Workers would fight over BLAS threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from skies import ROOT, planck_sky, simulate

import cobaya_smica as smica

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public Planck and WMAP files that docs/development.md describes."""
    if "COBAYA_SMICA_DATA" in os.environ:
        folder = Path(os.environ["COBAYA_SMICA_DATA"])
        assert folder.is_dir(), f"COBAYA_SMICA_DATA is {folder}, which is no folder"
    elif not (folder := ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("it needs real data: set COBAYA_SMICA_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def spectra():
    return simulate(planck_sky(), seed=1)


@pytest.fixture(scope="session")
def result(spectra):
    return smica.fit(spectra)


@pytest.fixture
def no_drawing(monkeypatch):
    """Drawing takes most of a run's time, and the tests of the commands do it."""
    from matplotlib.figure import Figure

    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **options: Path(path).touch())
    monkeypatch.setattr(Figure, "get_layout_engine", lambda figure: None)
