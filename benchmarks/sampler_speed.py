"""ImportanceSampler against mcmc on the same file, and `cobaya-smica run` against another version.

python benchmarks/sampler_speed.py quickstart joint
python benchmarks/sampler_speed.py planck_pr3 planck_pr3_joint --data-dir DIR --old SOURCE

Every time is that of a whole command, start-up included. SOURCE is a checkout of the other version.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import YAMLS, np

from cobaya.yaml import yaml_dump, yaml_load_file  # isort: skip

from cobaya_smica.report.chains import load_run

TARGET = 10_000
# The options that suit mcmc best on each file, and the accepted steps from which its rate is taken
MCMC = {
    "quickstart": {"learn_every": "200d", "oversample_power": 0, "max_samples": 40_000},
    "joint": {"learn_every": "100d", "oversample_power": 0.3, "max_samples": 15_000},
}


def timed(program, *arguments, source=YAMLS.parent):
    """The CPU and the wall-clock seconds of a command, run from the code in `source`."""
    command = [Path(sys.executable).with_name(program), *arguments]
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(source)}
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return np.array([cpu, time.perf_counter() - start])


def against_mcmc(name, folder):
    def chain(sampler, *flags):
        info = yaml_load_file(str(YAMLS / "cobaya" / f"{name}.yaml"))
        (file := folder / "c.yaml").write_text(
            yaml_dump(info | {"sampler": sampler, "output": str(folder / "c")})
        )
        return timed("cobaya-run", file, "--force", *flags)[0]

    def ours(seed):
        seconds = chain(
            {"cobaya_smica.ImportanceSampler": {"effective_samples": TARGET, "seed": seed}}
        )
        return seconds, load_run(folder / "c").quality.effective_samples / seconds

    runs = [ours(seed) for seed in range(2)]
    mcmc = {
        "mcmc": MCMC[name]
        | {"covmat": "auto", "Rminus1_stop": 0, "measure_speeds": False, "seed": 1}
    }
    start_up, whole = chain(mcmc, "--test"), chain(mcmc)
    # The worst parameter's count, with no burn-in removed. Start-up is spread over the full length.
    samples = load_run(folder / "c", burn_in=0).samples
    count = min(map(samples.getEffectiveSamples, range(samples.paramNames.numNonDerived())))
    theirs = TARGET / (start_up + (whole - start_up) * TARGET / count)
    seconds, rate = np.median(runs + [ours(seed) for seed in range(2, 5)], axis=0)
    print(
        f"{name}: {seconds:.2f} CPU s, {rate:.0f} effective samples a second. mcmc: {theirs:.1f} a second ({count:.0f} in {whole:.0f} s). Ratio {rate / theirs:.0f}"
    )


def against_version(name, data, old):
    def analysis(source):
        return timed(
            "cobaya-smica",
            "run",
            source / "yamls" / f"{name}.yaml",
            "--data-dir",
            data,
            source=source,
        )

    new = analysis(YAMLS.parent)
    print(f"run {name}.yaml: {new[0]:.1f} CPU s, {new[1]:.1f} s by the clock", flush=True)
    if old:
        cpu, wall = analysis(old.absolute())
        print(
            f"  the other version: {cpu:.1f} and {wall:.1f} s. Ratios {new[0] / cpu:.0%} and {new[1] / wall:.0%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--old", type=Path)
    given = parser.parse_args()
    for name in given.names:
        if name in MCMC:
            with tempfile.TemporaryDirectory() as folder:
                against_mcmc(name, Path(folder))
        elif given.data_dir:
            against_version(name, given.data_dir.absolute(), given.old)
        else:
            parser.error(f"{name} needs --data-dir")
