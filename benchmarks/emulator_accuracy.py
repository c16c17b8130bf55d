"""The emulator against cobaya's camb theory, in the same yaml, over that yaml's posterior.

    python benchmarks/emulator_accuracy.py [--points N] [--act FOLDER] [--plik-lite FOLDER] [NAME ...]

--act takes candl's `ACT_DR6_CMB_only_v0`, and --plik-lite Planck's plik_lite. Rows that need a
folder are left out without it. NAME keeps the rows whose names contain it.
"""

from common import YAMLS  # isort: skip

import argparse
from pathlib import Path

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.model import get_model
from cobaya.yaml import yaml_load_file

import cobaya_smica as smica
from cobaya_smica.cosmology.emulator import TrainedEmulator
from cobaya_smica.inference.fisher import best_fit

EMULATOR, OURS = "cobaya_smica.Emulator", "cobaya_smica.SmicaLikelihood"
TARGET = 0.2


class Mock(Likelihood):
    """Gaussian data with fractional `errors`, drawn about the first prediction that is made."""

    errors = None
    data = None

    def logp(self, **params):
        predicted, kind = self.predict(), type(self)
        if kind.data is None:
            kind.data = predicted * np.random.default_rng(0).normal(1, self.errors)
        return -0.5 * np.sum(((predicted / kind.data - 1) / self.errors) ** 2)


class BAO(Mock):
    """D_M / r_d and D_H / r_d at seven redshifts, to 0.7% each."""

    z = np.array([0.3, 0.51, 0.71, 0.93, 1.32, 1.49, 2.33])
    errors = np.full(14, 0.007)

    def get_requirements(self):
        return {"angular_diameter_distance": {"z": self.z}, "Hubble": {"z": self.z}, "rdrag": None}

    def predict(self):
        across = self.provider.get_angular_diameter_distance(self.z) * (1 + self.z)
        along = 1 / self.provider.get_Hubble(self.z, units="1/Mpc")
        return np.r_[across, along] / self.provider.get_param("rdrag")


class Lensing(Mock):
    """The lensing potential in 12 bands from L = 8 to 1,300, with a total signal-to-noise of 60."""

    edges = np.array([8, 40, 66, 101, 145, 199, 264, 339, 426, 526, 763, 1000, 1300])
    errors = np.full(12, 12**0.5 / 60)

    def get_requirements(self):
        return {"Cl": {"pp": 2500}}

    def predict(self):
        pp = self.provider.get_Cl(ell_factor=True)["pp"][: self.edges[-1]]
        return np.add.reduceat(pp, self.edges[:-1])


class ACT(Likelihood):
    """ACT DR6's CMB-only TT, TE and EE, with a calibration and a polarisation efficiency."""

    folder = None
    params = {  # noqa: RUF012
        "A_act": {"prior": {"dist": "norm", "loc": 1, "scale": 0.003}, "ref": 1, "proposal": 0.003},
        "P_act": {"prior": {"min": 0.9, "max": 1.1}, "ref": 1, "proposal": 0.003},
    }

    def initialize(self):
        folder = Path(self.folder)
        self.data = np.loadtxt(folder / "ACT_DR6_CMB_only_bdp.txt")
        self.inverse = np.linalg.inv(np.loadtxt(folder / "ACT_DR6_CMB_only_cov.txt"))
        self.windows = {
            key: np.loadtxt(folder / f"windows/{key.upper()}_lxl_window_functions.txt")
            for key in ("tt", "te", "ee")
        }
        self.ell = self.windows["tt"][:, 0].astype(int)

    def get_requirements(self):
        return {"Cl": dict.fromkeys(self.windows, self.ell[-1])}

    def logp(self, A_act, P_act, _derived=None):
        dl = self.provider.get_Cl(ell_factor=True)
        bands = [
            dl[key][self.ell] @ w[:, 1:] / P_act ** key.count("e")
            for key, w in self.windows.items()
        ]
        residual = self.data - np.concatenate(bands) / A_act**2
        return -0.5 * residual @ self.inverse @ residual


def cases(options):
    """Each row's likelihoods, and its `extra_args`."""
    ours = {OURS: {"bandpowers": "example:planck_sim", "nuisance": ["ps", "cib", "dust"]}}
    bao, lensing = {"bao": BAO}, {"lensing": Lensing}
    yield "TT + BAO + lensing", ours | bao | lensing, {}
    yield "TT + BAO + lensing, accuracy 4", ours | bao | lensing, {"lens_potential_accuracy": 4}
    yield "TT + BAO", ours | bao, {}
    if options.plik_lite:
        bands = smica.read_plik_lite(options.plik_lite, ("TT", "TE", "EE"))
        plik = {OURS: {"bandpowers": bands, "nuisance": [], "covariance": "full"}}
        yield "plik_lite TT, TE, EE + BAO + lensing", plik | bao | lensing, {}
        yield "plik_lite TT, TE, EE", plik, {}
    if options.act:
        act = {"act": {"external": ACT, "folder": options.act}}
        yield "ACT DR6", act, {}
        yield "ACT DR6 + BAO + lensing", act | bao | lensing, {}


def compare(likelihoods, extra_args, count):
    """The chi² with the emulator at `count` draws, its excess over camb's, and its calls of CAMB."""
    info = yaml_load_file(str(YAMLS / "cobaya" / "quickstart.yaml"))
    info = {
        "params": info["params"],
        "likelihood": likelihoods,
        "debug": 40,
    }
    emulated, exact = (
        get_model(info | {"theory": {t: {"extra_args": extra_args}}}) for t in (EMULATOR, "camb")
    )
    BAO.data = Lensing.data = None
    emulated.logposterior(
        [
            value["ref"]["loc"] if isinstance(value["ref"], dict) else value["ref"]
            for value in emulated.parameterization.sampled_params_info().values()
        ]
    )
    peak = best_fit(emulated)
    points = np.random.default_rng(1).multivariate_normal(peak.point, peak.covariance, count)
    before = emulated.theory[EMULATOR].camb_calls
    ours, camb = (
        np.array([-2 * model.loglike(p)[0] for p in points]) for model in (emulated, exact)
    )
    return ours, ours - camb, emulated.theory[EMULATOR].camb_calls - before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--points", type=int, default=5)
    parser.add_argument("--act")
    parser.add_argument("--plik-lite")
    options = parser.parse_args()
    print(
        "| yaml | median chi² | median error | largest error | calls of CAMB |\n|---|--:|--:|--:|--:|"
    )
    worst = 0
    for name, likelihoods, extra_args in cases(options):
        if not options.names or any(part in name for part in options.names):
            chi2, error, calls = compare(likelihoods, extra_args, options.points)
            worst = max(worst, *abs(error))
            print(
                f"| {name} | {np.median(chi2):.0f} | {np.median(abs(error)):.3f} | {abs(error).max():.3f} | {calls} |",
                flush=True,
            )
    checks = TrainedEmulator.load().header["validation"]
    print("\n| the training's largest error | core | shell | wide |\n|---|--:|--:|--:|")
    for name in checks[0]:
        print(
            "|", " | ".join([name, *(f"{c[name]:.2g}" if name in c else "" for c in checks)]), "|"
        )
    raise SystemExit(f"An error is above {TARGET}." if worst > TARGET else 0)
