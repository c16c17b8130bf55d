"""ImportanceSampler against long Metropolis chains: means, widths and 95% limits.

python benchmarks/sampler_accuracy.py FOLDER [CASE ...] [--data-dir data/planck_pr3]

The chains are kept in FOLDER, and a later call uses them again. `ttteee` needs the data.
"""

import argparse
import time
from pathlib import Path

from common import YAMLS, np
from sampler_reference import batch_error, walk

from cobaya import get_model, run  # isort: skip
from cobaya.yaml import yaml_load_file  # isort: skip

from cobaya_smica.analysis.stages import Analysis

LIKELIHOOD, SAMPLER = "cobaya_smica.SmicaLikelihood", "cobaya_smica.ImportanceSampler"
# Of each walker
STEPS = {
    "quickstart": 6000,
    "joint": 8000,
    "ttteee": 6000,
    "positive": 12_000,
    "r": 4000,
    "alens": 12_000,
    "low_l": 16_000,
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


def reference(model, file, steps):
    """``points[walker, step, parameter]``."""
    if not file.exists():
        np.save(file, walk(model, steps, np.random.default_rng(1)))
    return np.load(file)


def summary(points, weights=None):
    """``[4, parameter]``: the mean, the width, and the limits of the central 95%."""
    points = points.reshape(-1, points.shape[-1])
    mean = np.average(points, axis=0, weights=weights)
    width = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))
    limits = np.quantile(points, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf")
    return np.vstack([mean, width, limits])


def worst(differences, truth, names):
    """A mean or a width is judged by the width, and a limit by its distance from the mean."""
    mean, width, *limits = np.abs(differences / [truth[1], truth[1], *(truth[2:] - truth[0])])
    rows = (
        ("means", mean, "{:.3f}σ"),
        ("widths", width, "{:.1%}"),
        ("limits", np.fmax(*limits), "{:.1%}"),
    )
    return ", ".join(
        f"{what} {form.format(x.max())} ({names[x.argmax()]})" for what, x, form in rows
    )


def compare(case, info, folder, effective_samples, seeds):
    model = get_model(info | {"sampler": None})
    chains, names = reference(model, folder / "walkers.npy", STEPS[case]), list(model.prior.params)
    truth, groups = summary(chains), [summary(group) for group in np.split(chains, 32)]
    errors = np.std(groups, axis=0, ddof=1) / np.sqrt(len(groups))
    print(
        f"{case}: the reference's errors are {worst(errors, truth, names)}.\n"
        f"  Its ln P is within {batch_error(model, chains[:, -1]):.4f} of cobaya's, rms."
    )
    for seed in range(1, seeds + 1):
        options = {"effective_samples": effective_samples, "seed": seed}
        start = time.process_time()
        sampler = run(info | {"sampler": {SAMPLER: options}}, output=False)[1]
        seconds = time.process_time() - start
        ours = sampler.samples(skip_samples=0.3 * sampler.fell_back).data
        found = summary(ours[names].to_numpy(), ours["weight"].to_numpy())
        print(f"  {worst(found - truth, truth, names)}", end="\n    ")
        print(f"In {seconds:.1f} s: {sampler.summary()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(STEPS))
    parser.add_argument("--data-dir")
    parser.add_argument("--effective-samples", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for case in given.cases:
        (folder := given.folder.absolute() / case).mkdir(parents=True, exist_ok=True)
        info = posterior(case, folder, given.data_dir)
        compare(case, info, folder, given.effective_samples, given.seeds)
