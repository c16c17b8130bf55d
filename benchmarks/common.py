"""What the benchmarks share. Import it first: it keeps BLAS to one thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

import cobaya_smica as smica
from cobaya_smica._util.files import atomic, fingerprint
from cobaya_smica._util.progress import Reporter
from cobaya_smica.cosmology.boltzmann import installed_version
from cobaya_smica.cosmology.emulator import TrainedEmulator
from cobaya_smica.cosmology.references import SIMULATION
from cobaya_smica.simulation import planck_sky, wmap_sky
from cobaya_smica.simulation.emissions import temperature
from cobaya_smica.simulation.instruments import PLANCK_HFI, WMAP
from cobaya_smica.simulation.matrices import draw_spectra

warnings.simplefilter("ignore", smica.BadFitWarning)  # the benchmarks look at chi² themselves

YAMLS = Path(__file__).parents[1] / "yamls"
TRUTHS = Path(tempfile.gettempdir()) / "cobaya_smica_truths"
CMB = TrainedEmulator.load()(SIMULATION).dl
PLANCK_BINS = smica.Bins.linear(100, 2500, 15)
WMAP_BINS = smica.Bins.from_edges([2, 5, *range(10, 100, 10), *range(100, 601, 20)])


def planck(seed, channels=5, decorrelated=True, splits=2, bins=PLANCK_BINS, cmb=CMB):
    frequencies = planck_sky.FREQUENCIES[:channels]
    parts = temperature(planck_sky.foregrounds(frequencies, cmb.size, decorrelated=decorrelated))
    sky, rng = cmb[:, None, None] + sum(parts.values()), np.random.default_rng(seed)
    return draw_spectra(sky, PLANCK_HFI[:channels], bins, fsky=0.5, splits=splits, rng=rng)


def wmap(seed):
    sky = CMB[:, None, None] + sum(
        temperature(wmap_sky.foregrounds([d.frequency for d in WMAP], CMB.size)).values()
    )
    return draw_spectra(sky, WMAP, WMAP_BINS, fsky=0.85, splits=1, rng=np.random.default_rng(seed))


def campaign_sky(file, sky, seed, data_dir=None):
    """The `Spectra` that a campaign draws for this seed, and the true CMB's D_l by field.

    `file` is a path, or a name in yamls/. `sky` is one of its `skies`, with "/fsky=0.3" after it if
    it has several fractions. `data_dir` is by default $COBAYA_SMICA_DATA.
    """
    chosen, truth = _prepared(file, sky, data_dir or os.environ.get("COBAYA_SMICA_DATA"))
    rng = np.random.default_rng(chosen.entropy(seed))
    return chosen.simulator.spectra(truth, rng, Reporter()), truth.spectra


@cache
def _prepared(file, name, data_dir):
    """A campaign's sky and its truth, which is kept on disk because CAMB takes seconds."""
    from cobaya_smica.analysis.truth import Truth
    from cobaya_smica.campaign.plan import Plan

    plan = Plan(file if Path(file).is_file() else (YAMLS / file).with_suffix(".yaml"), data_dir)
    skies = {"/".join(filter(None, [sky.name, sky.fraction])): sky for sky in plan.skies}
    if name not in skies:
        raise smica.InputError(f"{file} has no sky '{name}'. Choose from {', '.join(skies)}.")
    simulator = skies[name].simulator
    stored = TRUTHS / f"{fingerprint(simulator.camb_call, installed_version())}.npz"
    if not stored.exists():
        with atomic(stored) as scratch:
            np.savez(scratch, **simulator.truth().spectra)
    with np.load(stored) as spectra:
        return skies[name], Truth(None, dict(spectra))


def in_parallel(function, items):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, items))


def best_time(function, repeats=3, clock=time.perf_counter):
    """The shortest time of some calls in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result
