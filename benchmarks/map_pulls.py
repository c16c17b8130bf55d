"""Band powers from simulated maps, under a real mask and under three unequal ones.

The sky is SET1. Umiltà's model holds it exactly, and the default model has priors.

python benchmarks/map_pulls.py MASK.fits [SKIES NSIDE LMAX]
"""

import sys

from common import CMB, SIMULATION, YAMLS, np, smica

from cobaya import get_model  # isort: skip
from cobaya.yaml import yaml_load_file  # isort: skip

from cobaya_smica.inference.fisher import best_fit
from cobaya_smica.simulation import emissions, sky_maps
from cobaya_smica.simulation.instruments import INSTRUMENTS
from cobaya_smica.simulation.skies import SKIES

DETECTORS = INSTRUMENTS["planck"]
MODELS = {"umilta2019": smica.read_model("umilta2019"), "default": None}
PARAMETERS = ("ombh2", "omch2", "ns")


def masks(path, nside):
    binary, soft = (smica.make_mask(smica.Mask(file=path, apodise=a), nside) for a in (None, 0.5))
    cuts = [soft * smica.make_mask(smica.Mask(latitude=b, apodise=4), nside) for b in (10, 25, 35)]
    return {
        "the mask as it is": [binary] * 5,
        "apodised by 0.5°": [soft] * 5,
        "three unequal masks": [*cuts, cuts[2], cuts[2]],
    }


def parameter_pulls(bands):
    info = yaml_load_file(str(YAMLS / "cobaya" / "quickstart.yaml")) | {"debug": 40}
    info["likelihood"]["cobaya_smica.SmicaLikelihood"]["bandpowers"] = bands
    best = best_fit(get_model(info))
    rows = zip(best.names, best.point, np.diag(best.covariance) ** 0.5, strict=True)
    return [(x - SIMULATION[name]) / sigma for name, x, sigma in rows if name in PARAMETERS]


def main(path, skies=40, nside=512, lmax=1000):
    cases, bins = masks(path, nside), smica.Bins.linear(100, lmax, 15)
    cmb = CMB[: 3 * nside]
    foregrounds = SKIES["set1"]([d.frequency for d in DETECTORS], cmb.size, 0.5)
    parts = [emissions.coherent(np.ones(5), {"TT": cmb}), *foregrounds.values()]
    results = {(case, model): [] for case in cases for model in MODELS}
    for seed in range(skies):
        rng = np.random.default_rng(seed)
        maps = list(sky_maps.draw_maps(parts, DETECTORS, nside, splits=2, rng=rng))
        for case, weights in cases.items():
            channels = [
                smica.MapChannel(d.name, d.frequency, splits, fwhm=d.fwhm, mask=mask)
                for d, splits, mask in zip(DETECTORS, maps, weights, strict=True)
            ]
            spectra = smica.map_spectra(smica.Survey(channels), bins)
            for name, model in MODELS.items():
                bands = (fit := smica.fit(spectra, model)).bandpowers
                pulls = (bands.dl - bands.binned(cmb)) / bands.sigma
                results[case, name].append((pulls, fit.chi2 / fit.dof, parameter_pulls(bands)))
    print("masks | model | mean pull | scatter over error | chi² / dof | bias of", *PARAMETERS)
    for case, rows in results.items():
        pulls, chi2, parameters = map(np.array, zip(*rows, strict=True))
        variance, error = pulls.var(axis=0, ddof=1), pulls.mean(axis=1).std() / np.sqrt(skies - 1)
        biases = ", ".join(f"{bias:+.2f}" for bias in parameters.mean(axis=0))
        print(
            f"{' | '.join(case)} | {pulls.mean():+.2f} ± {error:.2f} | {variance.mean() ** 0.5:.2f} | {chi2.mean():.2f} | {biases}"
        )


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
