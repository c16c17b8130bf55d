"""What the default responses cost on skies with an exact instrument: in the errors, and in time.

python benchmarks/response_cost.py [SKIES]
"""

import sys
import time

from cobaya.model import get_model
from common import YAMLS, campaign_sky, np, smica

from cobaya_smica.analysis.cobaya_file import CobayaFile
from cobaya_smica.analysis.cobaya_log import cobaya_output
from cobaya_smica.inference.fisher import best_fit

CASES = {
    "Planck-like, T": ("validate", "set2", "planck_tt"),
    "Planck-like, T and E": ("validate_ttteee", "set3", "planck_ttteee"),
    "SO's large telescope, T": ("validate_so", "T", "lcdm"),
    "the same, T and E": ("validate_so", "TE", "lcdm"),
    "SO's small telescopes, E and B": ("validate_angles", "exact", "tensor"),
    "LiteBIRD-like, B": ("validate_bmodes", "uniform_r0", "tensor"),
}
NAMES = ("ombh2", "omch2", "theta_MC_100", "logA", "ns", "r")


def errors_and_time(spectra, model, file):
    start = time.process_time()
    fit = smica.fit(spectra, model)
    seconds = time.process_time() - start
    cobaya = CobayaFile(YAMLS / "cobaya" / f"{file}.yaml", YAMLS)
    options = {"covariance": "full", "nuisance": [], "fields": ["BB"] if file == "tensor" else None}
    cobaya.change(options, {}, {}, YAMLS)
    with cobaya_output(), get_model(cobaya.with_fit(fit)) as posterior:
        best = best_fit(posterior)
    sigmas = dict(zip(best.names, np.diag(best.covariance) ** 0.5, strict=True))
    return {name: sigmas[name] for name in NAMES if name in sigmas} | {"time": seconds}


if __name__ == "__main__":
    for title, (campaign, sky, file) in CASES.items():
        ratios = []
        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10):
            spectra = campaign_sky(campaign, sky, seed)[0]
            exact, fitted = (
                errors_and_time(spectra, model, file)
                for model in (smica.Model(beams=0, leakage=0, angles=0), None)
            )
            ratios.append([fitted[name] / exact[name] - 1 for name in exact])
        rises = zip(exact, np.mean(ratios, axis=0), strict=True)
        print(f"{title}: {', '.join(f'{name} {rise:+.1%}' for name, rise in rises)}", flush=True)
