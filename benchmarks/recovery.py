"""Bias and coverage of cosmological parameters over simulated skies, by likelihood and prior.

Each sky goes through the real fit and the real likelihood, to a best fit and its curvature. The
centre of the τ prior is drawn anew for each. The last rows ask whether a refit should profile the
powers, as it does, or marginalise them.

python benchmarks/recovery.py [SKIES]
"""

import sys
import tempfile
from pathlib import Path

from common import YAMLS, in_parallel, np, planck, smica

from cobaya import get_model  # isort: skip
from cobaya.yaml import yaml_load_file  # isort: skip

from cobaya_smica.cosmology.emulator import TrainedEmulator
from cobaya_smica.cosmology.references import SIMULATION, truth
from cobaya_smica.inference.fisher import best_fit

LIKELIHOOD, REFIT = "cobaya_smica.SmicaLikelihood", "cobaya_smica.SmicaRefit"
TRUTH = truth(SIMULATION, TrainedEmulator.load()(SIMULATION).derived).means | {"dust_beta": 1.6}
NAMES = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns")
PLANCK_MODEL = yaml_load_file(str(YAMLS / "planck_pr3_joint.yaml"))["model"]
POSITIVE = {"prior": {"min": 0, "max": 500}, "ref": 1}
# channels, cobaya file, options of the likelihood, parameters
CASES = {
    "default": (5, "quickstart", {}, {}),
    "default, 3 channels": (3, "quickstart", {}, {}),
    "covariance: full": (5, "quickstart", {"covariance": "full"}, {}),
    "A_dust free": (5, "quickstart", {}, {"A_dust": {"prior": {"min": -500, "max": 500}}}),
    "amplitudes ≥ 0": (5, "quickstart", {}, dict.fromkeys(("A_ps", "A_cib", "A_dust"), POSITIVE)),
    "no nuisance terms": (5, "quickstart", {"nuisance": []}, {}),
    "joint": (5, "joint", {}, {}),
    "joint, 3 channels": (3, "planck_tt_joint", {}, {}),
}


def log_determinant(refit, values):
    """What marginalising the powers and the refitted parameters would add to the chi²."""
    from cobaya_smica.fitting.point import Point
    from cobaya_smica.fitting.weights import linearise

    point, problem = Point(refit(values).values, refit.fit.point.powers), refit.problem
    powers, reduced = linearise(problem, point, ~problem.values.fixed, refit.criterion.whitening)
    return (
        np.linalg.slogdet(reduced.fisher)[1] - 2 * np.log(np.einsum("qii->qi", powers.basis)).sum()
    )


def one(seed):
    results, tau = {}, np.random.default_rng([seed, 1]).normal(TRUTH["tau"], 0.02)
    with tempfile.TemporaryDirectory() as folder:
        for channels in (3, 5):
            fit = smica.fit(planck(seed, channels))
            fit.bandpowers.save(Path(folder, f"{channels}.fits"))
            fit.spectra.save(Path(folder, f"spectra{channels}.fits"))
        for case, (channels, name, options, params) in CASES.items():
            info = yaml_load_file(str(YAMLS / "cobaya" / f"{name}.yaml")) | {"debug": 40}
            info["likelihood"][LIKELIHOOD] |= options
            info["params"] |= params
            info["prior"]["tau_prior"] = f"lambda tau: -0.5 * ((tau - {tau}) / 0.02) ** 2"
            if REFIT in info["theory"]:
                info["theory"][REFIT]["spectra"] = str(Path(folder, f"spectra{channels}.fits"))
                info["theory"][REFIT].setdefault("model", PLANCK_MODEL)
            else:
                info["likelihood"][LIKELIHOOD]["bandpowers"] = str(Path(folder, f"{channels}.fits"))
            model = get_model(info)
            laplace = best_fit(model)
            sigma = np.sqrt(np.diag(laplace.covariance))
            rows = {
                n: ((v - TRUTH[n]) / s, s)
                for n, v, s in zip(laplace.names, laplace.point, sigma, strict=True)
                if n in TRUTH
            }
            results[case] = np.array([rows[name] for name in NAMES]).T
            if name == "joint":
                refit, index = model.theory[REFIT].refit, laplace.names.index("dust_beta")
                where = [laplace.names.index(name) for name in refit.names]
                step = laplace.covariance[index, where] / sigma[index]
                ends = [log_determinant(refit, laplace.point[where] + s * step) for s in (1, -1)]
                results["beta"] = (
                    rows["dust_beta"][0],
                    rows["dust_beta"][0] - (ends[0] - ends[1]) / 4,
                )
    return results


if __name__ == "__main__":
    skies = in_parallel(one, range(int(sys.argv[1]) if sys.argv[1:] else 200))
    print("| case | " + " | ".join(NAMES) + " | coverage | σ(ns) |\n|---|" + "--:|" * 8)
    for case in CASES:
        pulls, sigma = np.array([sky[case] for sky in skies]).swapaxes(0, 1)
        cells = [f"{bias:+.2f}" for bias in pulls.mean(axis=0)]
        print(
            f"| {case} | {' | '.join(cells)} | {np.mean(np.abs(pulls) < 1):.0%} | {np.median(sigma[:, 5]):.4f} |"
        )
    for method, pulls in zip(
        ("profiled", "marginalised"), np.array([s["beta"] for s in skies]).T, strict=True
    ):
        print(
            f"dust_beta, {method}: bias {pulls.mean():+.2f}σ, coverage {np.mean(np.abs(pulls) < 1):.0%}"
        )
