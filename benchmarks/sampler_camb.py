"""ΛCDM + N_eff + Σm_ν on Planck's band powers, with CAMB itself: how many calls does it take?

cobaya-smica fit yamls/planck_pr3.yaml --data-dir data/planck_pr3 -o planck_pr3
python benchmarks/sampler_camb.py planck_pr3/bandpowers.fits chains/neutrinos [SEED]

It runs under mpirun too. It never replaces a chain.
"""

import sys
import time
from unittest.mock import patch

from common import YAMLS

import camb  # isort: skip
from cobaya import mpi, run  # isort: skip
from cobaya.yaml import yaml_load_file  # isort: skip


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, *arguments, **options):
        self.calls += 1
        return self.function(*arguments, **options)


def neutrinos(bandpowers, seed):
    info = yaml_load_file(str(YAMLS / "cobaya" / "planck_tt.yaml"))
    info["likelihood"]["cobaya_smica.SmicaLikelihood"] = {"bandpowers": bandpowers}
    info["theory"] = {
        "camb": {"extra_args": {"lens_potential_accuracy": 1, "num_massive_neutrinos": 1}}
    }
    info["params"] |= {
        "mnu": {"prior": [0, 5], "ref": [0.1, 0.02], "proposal": 0.03},
        "nnu": {"prior": [0.05, 10], "ref": [3.044, 0.05], "proposal": 0.05},
    }
    info["sampler"] = {"cobaya_smica.ImportanceSampler": {"effective_samples": 1000, "seed": seed}}
    return info


if __name__ == "__main__":
    info = neutrinos(sys.argv[1], int(sys.argv[3]) if sys.argv[3:] else 1)
    # Each is one solution of the Boltzmann equations, whether or not it gives a result.
    with patch.object(
        camb, "get_transfer_functions", Counted(camb.get_transfer_functions)
    ) as solve:
        sampler = run(info, output=sys.argv[2])[1]
    calls = sum(mpi.allgather(solve.calls))
    if mpi.is_main_process():
        print(f"{sampler.summary()}\n{calls} calls of CAMB, in {time.process_time():.0f} s of CPU")
