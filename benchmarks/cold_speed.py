"""The CPU time of a cold fit of the default model, beside another version's on the same skies.

python benchmarks/cold_speed.py SOURCE [--data-dir data/planck_pr3]

SOURCE is a checkout of the other version. It makes the skies, since every later version reads its
files. A time includes the band powers' errors, and is the least of seven fits.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import YAMLS, np

SKY = "data: {{simulation: {{frequencies: {}, seed: {}}}}}\nbins: {{lmin: 100, lmax: 2500, width: 15}}"
CHANNELS = {"three channels": [100, 143, 217], "five channels": [100, 143, 217, 353, 545]}
SEEDS = 5
TIMER = """
import json, sys, time, warnings
import cobaya_smica as smica

def seconds(file):
    spectra, start = smica.Spectra.load(file), time.process_time()
    smica.fit(spectra).bandpowers
    return time.process_time() - start

warnings.simplefilter("ignore")
print(json.dumps([min(seconds(file) for _ in range(7)) for file in sys.argv[1:]]))
"""


def call(source, folder, *command):
    environment = os.environ | {"PYTHONPATH": str(source.absolute())}
    done = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return done.stdout


def spectra_file(source, folder, analysis, *options):
    output = Path(tempfile.mkdtemp(dir=folder))
    program = Path(sys.executable).with_name("cobaya-smica")
    call(source, folder, program, "spectra", analysis, "-o", output, *options)
    return output / "spectra.fits"


def skies(source, folder, data_dir):
    yield (
        "example:planck_sim",
        list(source.absolute().glob("cobaya_smica/**/planck_sim.spectra.*")),
    )
    for name, frequencies in CHANNELS.items():
        files = []
        for seed in range(SEEDS):
            (folder / "sky.yaml").write_text(SKY.format(frequencies, seed))
            files.append(spectra_file(source, folder, "sky.yaml"))
        yield f"{name}, {SEEDS} skies", files
    if data_dir:
        analysis = source.absolute() / "yamls/planck_pr3.yaml"
        yield (
            "Planck 2018",
            [spectra_file(source, folder, analysis, "--data-dir", data_dir.absolute())],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--data-dir", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, files in skies(given.source, Path(scratch), given.data_dir):
            ours, theirs = (
                1e3
                * np.mean(json.loads(call(source, scratch, sys.executable, "-c", TIMER, *files)))
                for source in (YAMLS.parent, given.source)
            )
            print(
                f"{name}: {ours:.0f} ms against {theirs:.0f} ms, or {ours / theirs:.2f}", flush=True
            )
