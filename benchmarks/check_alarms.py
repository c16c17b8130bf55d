"""How often `check` raises a false alarm, and whether it names a true fault.

python benchmarks/check_alarms.py [CLEAN_SKIES [FAULTY_SKIES]]

The clean skies are fitted with the default model, and the faulty ones with that model less its
responses. LiteBIRD is slow, and gets a tenth of the skies. Each clean sky that is near an alarm,
and each miss, is printed to the standard error.
"""

import sys
from pathlib import Path

from common import YAMLS, campaign_sky, np, smica

OWN = Path(__file__).with_suffix(".yaml")
CLEAN = {
    "three Planck channels; T, E and B": (OWN, "clean", "planck_ttteee"),
    "five; T (`validate`, `set3`)": ("validate", "set3", "quickstart"),
    "LiteBIRD; B (`validate_bmodes`, `uniform`)": ("validate_bmodes", "uniform", "bmodes"),
}
# The sky, the test that should be the worst, and what the closing sentence should say
FAULTS = {
    "the beam at 143 GHz is 1% wider": ("beam", "beam of 143", "channel 143"),
    "100 GHz leaks 0.3% + 1% (lσ)² of T into E": ("leakage", "E leakage of 100", "channel 100"),
    "every channel leaks so": ("common_leakage", "common E leakage", "T into E"),
    "217 GHz is rotated by 1°": ("angle", "angle of 217", "channel 217"),
}
EXACT = {"beams": 0, "leakage": 0, "angles": 0}


def checked(file, sky, cobaya, seed, model=None):
    spectra = campaign_sky(file, sky, seed)[0]
    return smica.check(spectra, smica.read_model(model), YAMLS / "cobaya" / f"{cobaya}.yaml")


def clean(label, skies):
    counts, alarms, near, pulls, nulls = [], 0, 0, [], []
    for seed in range(skies):
        findings = checked(*CLEAN[label], seed)
        counts.append(len(findings.tests))
        alarms += findings.alarm
        near += (pte := findings.pte(findings.worst.name)) < 0.05
        if findings.alarm or pte < 0.05:
            print(f"{label}, sky {seed}: {findings.worst.name}, {pte:.1g}. {findings.sentence()}", file=sys.stderr)  # fmt: skip
        pulls += [(t.shift / t.expected)[t.expected > 0.2] for t in findings.of_kind("subset")]
        nulls += [(test.chi2, test.dof) for test in findings.of_kind("null")]
    scatter, (chi2, dof) = np.sqrt(np.mean(np.hstack(pulls) ** 2)), np.sum(nulls, axis=0)
    return f"| {label} | {skies} | {np.median(counts):.0f} | {alarms} | {near} | {scatter:.2f} | {chi2 / dof:.2f} |"


def faulty(label, skies):
    sky, test, words = FAULTS[label]
    alarms = named = stopped = 0
    for seed in range(skies):
        findings = checked(OWN, sky, "planck_ttteee", seed, EXACT)
        right = findings.worst.name == test and words in findings.sentence()
        alarms, named = alarms + findings.alarm, named + right
        stopped += not findings.verdict.passed
        if not right:
            print(f"{label}, sky {seed}: {findings.sentence()}", file=sys.stderr)
    return f"| {label} | {stopped} | {alarms} | {named} |"


if __name__ == "__main__":
    first, second = [*map(int, sys.argv[1:]), *(200, 10)[len(sys.argv) - 1 :]]
    print("| clean skies | number | tests | alarms | any `pte` < 0.05 | shift / expected | nulls' chi² / dof |\n|---|--:|--:|--:|--:|--:|--:|")  # fmt: skip
    for label in CLEAN if first else ():
        print(clean(label, -(-first // 10) if "LiteBIRD" in label else first), flush=True)
    print(f"\n| {second} skies in which | the verdict fails | alarms | named |\n|---|--:|--:|--:|")
    for label in FAULTS if second else ():
        print(faulty(label, second), flush=True)
