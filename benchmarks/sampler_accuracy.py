"""ImportanceSampler against long mcmc runs: means, widths and 95% limits.

python benchmarks/sampler_accuracy.py FOLDER [CASE ...] [--data-dir data/planck_pr3]

The mcmc chains are kept in FOLDER, and a later call uses them again. `ttteee` needs the data.
"""

import argparse
import time
from copy import deepcopy
from pathlib import Path

from common import YAMLS, np

from cobaya import run  # isort: skip
from cobaya.yaml import yaml_load_file  # isort: skip
from getdist import loadMCSamples  # isort: skip

from cobaya_smica.analysis.stages import Analysis

LIKELIHOOD = "cobaya_smica.SmicaLikelihood"
# Accepted steps of each reference, for about 10,000 effective samples
STEPS = {
    "quickstart": 200_000,
    "joint": 120_000,
    "ttteee": 150_000,
    "positive": 250_000,
    "r": 50_000,
    "low_l": 200_000,
    "alens": 200_000,
}
NO_TENSORS = """
data:
  fields: B
  simulation: {instrument: litebird, fsky: 0.5, sky: polarised, cosmology: {r: 0}}
bins: {edges: [2, 12, 22, 32, 42, 52, 62, 72, 82, 92, 102, 117, 132, 147, 162, 180, 200, 225, 250]}
"""


def band_powers(analysis, folder, data_dir=None):
    if not (folder / "bandpowers.fits").exists():
        Analysis(analysis, folder, data_dir=data_dir).run("fit")
    return str(folder / "bandpowers.fits")


def posterior(case, folder, data_dir):
    name = {"joint": "joint", "ttteee": "planck_ttteee", "r": "bmodes"}.get(case, "quickstart")
    info = yaml_load_file(str(YAMLS / "cobaya" / f"{name}.yaml"))
    likelihood, params = info["likelihood"][LIKELIHOOD], info["params"]
    if case == "ttteee":
        analysis = YAMLS / "planck_pr3_ttteee.yaml"
        likelihood["bandpowers"] = band_powers(analysis, folder / "fit", data_dir)
    elif case == "positive":
        for amplitude in ("A_ps", "A_cib", "A_dust"):
            params[amplitude] = {"prior": {"min": 0, "max": 500}, "ref": 2, "proposal": 2}
    elif case == "r":
        (folder / "sky.yaml").write_text(NO_TENSORS)
        likelihood["bandpowers"] = band_powers(folder / "sky.yaml", folder / "fit")
        params["r"]["prior"]["min"] = 0
    elif case == "low_l":
        likelihood["lmax"] = 600
    elif case == "alens":
        params["Alens"] = {"prior": {"min": 0, "max": 2.2}, "ref": 1, "proposal": 0.03}
        params["tau"]["prior"] = {"min": 0.01, "max": 0.4}
        info.pop("prior", None)
    return info | {"debug": 30}


def reference(info, root, steps):
    """A long chain, without its first tenth."""
    if not (done := root.with_suffix(".done")).exists():
        options = {"covmat": "auto", "max_samples": steps, "Rminus1_stop": 0, "seed": 1}
        options |= {"learn_every": steps // 25, "measure_speeds": False, "max_tries": 10**6}
        options["oversample_power"] = 0.3 if len(info["theory"]) > 1 else 0
        run(deepcopy(info) | {"sampler": {"mcmc": options}}, output=str(root), force=True)
        done.touch()
    return loadMCSamples(str(root), settings={"ignore_rows": 0.1}, no_cache=True)


def summary(samples, name):
    """The mean, the width, and the limits of the central 95%."""
    limits = [samples.confidence(name, 0.025, upper=upper) for upper in (False, True)]
    return samples.mean(name), samples.std(name), np.array(limits)


def compare(case, info, folder, effective_samples):
    chain = reference(info, folder / "mcmc", STEPS[case])
    if not effective_samples:
        return
    options = {"effective_samples": effective_samples, "seed": 1}
    start = time.process_time()
    sampler = run(info | {"sampler": {"cobaya_smica.ImportanceSampler": options}}, output=False)[1]
    seconds = time.process_time() - start
    ours, rows = sampler.samples(to_getdist=True, skip_samples=0.3 * sampler.fell_back), []
    names = list(sampler.model.parameterization.sampled_params())
    for name in names:
        (mean, width, limits), (centre, sigma, ends) = summary(ours, name), summary(chain, name)
        # A limit is judged by its distance from the mean.
        moved = np.abs((limits - ends) / (ends - centre)).max()
        rows.append([abs(mean - centre) / sigma, abs(width / sigma - 1), moved])
    worst, where = np.max(rows, axis=0), [names[i] for i in np.argmax(rows, axis=0)]
    count = min(chain.norm / chain.getCorrelationLength(j) for j in range(len(names)))
    print(
        f"{case}: means {worst[0]:.3f}σ ({where[0]}), widths {worst[1]:.1%} ({where[1]}), limits {worst[2]:.1%} ({where[2]})\n"
        f"  mcmc: {count:.0f} effective samples of {chain.norm:.0f}. Ours, in {seconds:.1f} s: {sampler.summary()}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(STEPS))
    parser.add_argument("--data-dir")
    parser.add_argument("--effective-samples", type=int, default=20_000, help="0: mcmc alone")
    given = parser.parse_args()
    for case in given.cases:
        (folder := given.folder.absolute() / case).mkdir(parents=True, exist_ok=True)
        compare(case, posterior(case, folder, given.data_dir), folder, given.effective_samples)
