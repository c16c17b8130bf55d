"""Whether the CMB's errors and the probability to exceed are right, over many skies.

python benchmarks/pulls.py [SKIES]
"""

import sys
from dataclasses import replace
from functools import partial

from common import CMB, in_parallel, np, planck, smica, wmap
from scipy.stats import kstest

PAPER = smica.read_model("umilta2019")
COHERENT = partial(planck, decorrelated=False)
CASES = {
    "Planck, split": (COHERENT, PAPER),
    "Planck, full matrix": (COHERENT, replace(PAPER, form="full")),
    "WMAP, three components": (wmap, smica.read_model("patanchon2005")),
    "Planck, default model, decorrelated CIB": (planck, None),
}


def one(case, seed):
    draw, model = CASES[case]
    try:
        fit = smica.fit(draw(seed), model)
    except smica.FitError as error:
        print(f"{case}, sky {seed}: {error}", file=sys.stderr)
        return None
    bands = fit.bandpowers
    truth = bands.binned(CMB)
    noisiness = bands.sigma / truth * np.sqrt(fit.spectra.bins.modes)
    return (bands.dl - truth) / bands.sigma, noisiness, fit.goodness.pte


if __name__ == "__main__":
    skies = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| model | failed | mean | width | mean, noisiest tenth | width | KS p of the PTE |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        rows = [row for row in in_parallel(partial(one, case), range(skies)) if row]
        pulls, noisiness, pte = map(np.array, zip(*rows, strict=True))
        noisy = pulls[:, np.argsort(np.median(noisiness, axis=0))[-round(pulls.shape[1] / 10) :]]
        numbers = (
            pulls.mean(),
            pulls.std(),
            noisy.mean(),
            noisy.std(),
            kstest(pte, "uniform").pvalue,
        )
        print(f"| {case} | {skies - len(rows)} | " + " | ".join(f"{x:.3f}" for x in numbers) + " |")
