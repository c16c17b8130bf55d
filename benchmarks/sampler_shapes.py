"""ImportanceSampler on awkward posteriors, whose moments and evidence have closed forms.

python benchmarks/sampler_shapes.py [SEEDS [EFFECTIVE_SAMPLES]]
"""

import sys

from common import np

from cobaya import run  # isort: skip

WIDE = {"prior": [-30, 30]}


def normal(x, sigma=1):
    return -0.5 * (x / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def banana(a, b):
    return normal(b) + normal(a - b**2, 0.3)


# A normalised likelihood, the `ref` of a, the means and the variances
SHAPES = {
    "banana": (banana, None, [1, 0], [2.09, 1]),
    "banana, turned by 45°": (lambda a, b: banana((a - b) / 2**0.5, (a + b) / 2**0.5), None, [0.5**0.5, -(0.5**0.5)], [1.545, 1.545]),
    "two modes 6σ apart, started in one": (lambda a, b: np.logaddexp(normal(a - 3) + np.log(0.7), normal(a + 3) + np.log(0.3)) + normal(b), 3, [1.2, 0], [8.56, 1]),
}  # fmt: skip


def errors(likelihood, ref, means, variances, seed, target):
    info = {
        "likelihood": {"toy": likelihood},
        "params": {"a": WIDE | {"ref": ref}, "b": WIDE | {"ref": 0}},
        "debug": 40,
    }
    info["sampler"] = {
        "cobaya_smica.ImportanceSampler": {"effective_samples": target, "seed": seed}
    }
    sampler = run(info, no_mpi=True)[1]
    chain, sigma = sampler.samples(skip_samples=0.3), np.sqrt(variances)
    pull = np.nan if sampler.fell_back else (sampler.logZ + np.log(3600)) / sampler.logZstd
    return (
        np.abs((chain.mean() - means) / sigma).max(),
        np.abs(np.diag(chain.cov()) ** 0.5 / sigma - 1).max(),
        pull,
    )


if __name__ == "__main__":
    seeds, target = [*map(int, sys.argv[1:]), *(8, 10_000)[len(sys.argv) - 1 :]]
    for name, shape in SHAPES.items():
        mean, width, pull = np.transpose([errors(*shape, seed, target) for seed in range(seeds)])
        print(
            f"{name}: at worst, means {mean.max():.3f}σ and widths {width.max():.1%}. The evidence is off by "
            f"{np.nanmean(pull):+.1f} ± {np.nanstd(pull, ddof=1):.1f} of its errors. {np.isnan(pull).sum()} of {seeds} fell back.",
            flush=True,
        )
