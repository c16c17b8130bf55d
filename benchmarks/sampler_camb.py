"""ΛCDM + N_eff + Σm_ν on Planck's band powers, with CAMB itself: how many calls does it take?

cobaya-smica fit yamls/planck_pr3.yaml --data-dir data/planck_pr3 -o planck_pr3
python benchmarks/sampler_camb.py planck_pr3/bandpowers.fits chains/neutrinos

It takes about an hour of one core, and runs under mpirun too. It never replaces a chain.
"""

import sys

from common import YAMLS

from cobaya import mpi, run  # isort: skip
from cobaya.yaml import yaml_load_file  # isort: skip


def neutrinos(bandpowers):
    info = yaml_load_file(str(YAMLS / "cobaya" / "planck_tt.yaml"))
    info["likelihood"]["cobaya_smica.SmicaLikelihood"]["bandpowers"] = bandpowers
    info["theory"] = {
        "camb": {"extra_args": {"lens_potential_accuracy": 1, "num_massive_neutrinos": 1}}
    }
    info["params"] |= {
        "mnu": {"prior": [0, 5], "ref": [0.1, 0.02], "proposal": 0.03},
        "nnu": {"prior": [0.05, 10], "ref": [3.044, 0.05], "proposal": 0.05},
    }
    info["sampler"] = {"cobaya_smica.ImportanceSampler": {"effective_samples": 1000, "seed": 1}}
    return info | {"timing": True}


if __name__ == "__main__":
    sampler = run(neutrinos(sys.argv[1]), output=sys.argv[2])[1]
    theories = sampler.model.theory
    calls = {
        name: sum(mpi.allgather(theories[name].timer.n)) for name in ("camb.transfers", "camb")
    }
    if mpi.is_main_process():
        print(f"{sampler.summary()}\nCalls that gave a result: {calls}")
