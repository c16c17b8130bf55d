import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cobaya import get_model, run
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump
from dense import spectra_covariance, vectors
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.optimize import least_squares
from skies import COSMOLOGY, LIKELIHOOD, cmb, planck_sky, quickstart, simulate

import cobaya_smica as smica
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.sky import sed as emission
from cobaya_smica.sky.shapes import power_law_dl

pytestmark = pytest.mark.filterwarnings("ignore:THE (MODEL|FIT)")
REFIT = "cobaya_smica.SmicaRefit"
BINS = smica.Bins.linear(200, 2300, 150)
MODEL = {
    "components": [
        "cmb",
        {
            "type": "source",
            "name": "dust",
            "sed": "modified_blackbody",
            "free": ["beta"],
            "pivot": "353",
        },
        {
            "type": "source",
            "name": "radio",
            "sed": "power_law",
            "beta": -2.5,
            "index": 0,
            "pivot": "100",
        },
    ],
    "calibration": 0.01,
}


def small_sky():
    law = emission.law([smica.Channel("x", f) for f in (100, 143, 217, 353)], lambda nu: nu**-0.5)
    radio = (
        200
        * power_law_dl(np.arange(cmb().size), 0)[:, None, None]
        * np.outer(law, law)
        / law[0] ** 2
    )
    return planck_sky(4, cib=0, radio=0, infrared=0) + radio


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refit")
    for splits in (1, 2):
        simulate(small_sky(), 0, BINS, splits).save(folder / f"{splits}.fits")
    return folder


def joint(spectra, sample, likelihood=None, **options):
    return {
        "likelihood": {LIKELIHOOD: {"nuisance": []} | (likelihood or {})},
        "theory": {
            "cobaya_smica.Emulator": {"extra_args": {"lmax": 3000}},
            REFIT: {"spectra": str(spectra), "model": MODEL, "sample": sample} | options,
        },
        "params": COSMOLOGY
        | {"sigma8": None, "ns": {"prior": [0.9, 1.1], "ref": 0.98, "proposal": 0.002}},
    }


def brute_force(fit, theory, given):
    """The least chi² of every spectrum, with the CMB set to the theory, from dense matrices."""
    data, channels = fit.problem.data, fit.spectra.channels
    roots = [np.linalg.cholesky(c) for c in spectra_covariance(data, fit.total, 0.0)]
    names = [name for name, (_, sigma) in fit.parameters.items() if sigma and name not in given]
    flat = fit.spectra.window @ power_law_dl(np.arange(2300), 0)

    def residuals(x):
        p = given | {
            n: fit.parameters[n].value + v * fit.parameters[n].sigma
            for n, v in zip(names, x, strict=True)
        }
        gains = np.array([p["cal_100"], 1, p["cal_217"], p["cal_353"]])
        dust = gains * emission.law(
            channels, lambda nu: emission.modified_blackbody(nu, p["dust_beta"], 19.4)
        )
        radio = emission.law(channels, lambda nu: nu**-0.5)
        radio = gains * radio / radio[0]
        known = np.multiply.outer(theory, np.outer(gains, gains))
        known += p["radio_amplitude"] * np.multiply.outer(flat, np.outer(radio, radio))
        free = [np.outer(dust, dust)] + [np.diag(e) for e in np.eye(4)] * (data.form != "split")
        design = np.stack([matrix[np.triu_indices(4)] for matrix in free], axis=1)
        left = [(gains - 1) / 0.01]
        for root, vector in zip(roots, vectors(data, data.matrices - known), strict=True):
            basis, white = (
                np.linalg.qr(np.linalg.solve(root, design))[0],
                np.linalg.solve(root, vector),
            )
            left.append(white - basis @ (basis.T @ white))
        return np.concatenate(left)

    if not names:
        return np.sum(residuals([]) ** 2)
    return 2 * least_squares(residuals, np.zeros(len(names)), diff_step=1e-3, xtol=1e-12).cost


@pytest.mark.parametrize("splits", [1, 2])
@pytest.mark.parametrize(
    ("sample", "tolerance"),
    [(["cal_*", "dust_beta", "radio_amplitude"], 1e-5), (["cal_217"], 0.05)],
)
def test_logp_is_the_joint_likelihood_of_all_spectra(files, splits, sample, tolerance):
    model = get_model(joint(files / f"{splits}.fits", sample))
    refit, rng = model.theory[REFIT].refit, np.random.default_rng(0)
    for ns in (0.98, 0.99):
        centre = refit.fit.point.values[refit.sampled]
        given = dict(zip(refit.names, rng.normal(centre, 2 * refit.conditional_sigma), strict=True))
        chi2 = -2 * model.loglike(given | {"ns": ns})[0]
        theory = refit.fit.spectra.window @ model.provider.get_Cl(ell_factor=True)["tt"][:2300]
        assert chi2 == pytest.approx(brute_force(refit.fit, theory, given), abs=tolerance)


def test_with_nothing_sampled_it_is_the_static_likelihood(tmp_path):
    cuts = {"lmin": 200, "lmax": 2200, "nuisance": ["ps", "cib", "dust"]}
    fit = smica.fit(smica.Spectra.load("example:planck_sim"), smica.Model(criterion="gaussian"))
    fit.bandpowers.save(tmp_path / "b.fits")
    static = get_model(quickstart(bandpowers=str(tmp_path / "b.fits"), covariance="full", **cuts))
    info = quickstart(bandpowers=None, **cuts)
    info["theory"][REFIT] = {"spectra": "example:planck_sim"}
    refitted, rng = get_model(info), np.random.default_rng(0)
    points = [static.prior.reference(random_state=rng) for _ in range(5)]
    differences = [refitted.loglike(p)[0] - static.loglike(p)[0] for p in points]
    assert np.std([static.loglike(p)[0] for p in points]) > 3
    assert np.ptp(differences) < 0.02
    assert refitted.theory[REFIT].refits == 1


@pytest.fixture(scope="module")
def model(files):
    return get_model(joint(files / "2.fits", ["cal_217", "dust_beta"]))


@given(st.lists(st.tuples(st.floats(0.998, 1.002), st.floats(1.5, 1.7)), min_size=2, max_size=4))
def test_the_result_does_not_depend_on_history(model, path):
    results = [
        model.logposterior({"ns": 0.98, "cal_217": c, "dust_beta": b}, cached=False)
        for c, b in [*path, path[0]]
    ]
    assert (results[0].logpost, results[0].derived) == (results[-1].logpost, results[-1].derived)


def test_each_step_recomputes_only_its_own_theory(model):
    refit, emulator = model.theory[REFIT], model.theory["cobaya_smica.Emulator"]
    point = {"ns": 0.9712, "cal_217": 1.00012, "dust_beta": 1.6012}
    model.logposterior(point)
    before = refit.refits, emulator.points
    model.logposterior(point | {"ns": 0.9713})
    assert (refit.refits, emulator.points) == (before[0], before[1] + 1)
    model.logposterior(point | {"dust_beta": 1.6013})
    assert (refit.refits, emulator.points) == (before[0] + 1, before[1] + 1)


def test_derived_levels_scatter_by_their_errors(model):
    refit, rng = model.theory[REFIT].refit, np.random.default_rng(0)
    chosen = refit.sampled[refit.fit.free]
    covariance = refit.fit.covariance.values[chosen][:, chosen]
    points = rng.multivariate_normal(refit.fit.point.values[refit.sampled], covariance, 300)
    derived = [
        model.logposterior(dict(zip(refit.names, p, strict=True), ns=0.98), as_dict=True)["derived"]
        for p in points
    ]
    level, sigma = (array[1, 1] for array in refit.fit.level("radio"))
    drawn = [row["radio_D3000_143"] for row in derived]
    assert np.mean(drawn) == pytest.approx(level, abs=0.2 * sigma)
    assert np.std(drawn) == pytest.approx(sigma, rel=0.15)
    assert 2 * min(row["smica_mismatch"] for row in derived) == pytest.approx(refit.fit.chi2, abs=3)


def test_a_free_matrix_on_three_channels_has_no_levels(tmp_path):
    simulate(planck_sky(3), 0, BINS).save(tmp_path / "s.fits")
    matrix = {"type": "matrix", "name": "ps", "like": "point_sources", "mean": 1}
    block = {
        "components": [
            "cmb",
            "foreground",
            matrix,
            matrix | {"name": "cib", "like": "cib", "index": -1.3},
        ]
    }
    block |= {"calibration": 0.02}
    model = get_model(joint(tmp_path / "s.fits", ["cal_100"], model=block))
    assert not [name for name in model.parameterization.derived_params() if "D3000" in name]


def test_sampling_one_direction_twice_is_said(caplog):
    for nuisance, said in ((["cib", "dust"], False), (["ps"], True)):
        caplog.clear()
        info = quickstart("joint", nuisance=nuisance)
        get_model(info)
        assert ("A_ps and ps_100x100, ps_143x143 are sampled along one" in caplog.text) == said
        assert "A_cib and" not in caplog.text


def test_failures_are_counted_and_many_stop_the_run(files, monkeypatch):
    model = get_model(joint(files / "2.fits", ["dust_beta"]))
    monkeypatch.setattr("cobaya_smica.fitting.refit._TOLERANCE", -1.0)
    monkeypatch.setattr("cobaya_smica.fitting.refit._MAX_STEPS", 0)
    for step in range(9):
        assert model.logpost({"ns": 0.98, "dust_beta": 1.6 + step / 100}) == -np.inf
    with pytest.raises(LoggedError, match="10 of 10 refits failed"):
        model.logpost({"ns": 0.98, "dust_beta": 1.5})


def test_a_foreground_cannot_take_the_cmbs_place(files):
    block = {
        "components": [
            "cmb",
            {"type": "foreground", "name": "dust", "pivot": "353"},
            MODEL["components"][2],
        ]
    }
    model = get_model(joint(files / "2.fits", ["dust_law_*"], model=block))
    assert (
        model.loglike(dict.fromkeys(model.theory[REFIT].refit.names, 0.95) | {"ns": 0.98})[0]
        == -np.inf
    )
    assert model.theory[REFIT].failures == 1


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (["cal_2177"], {}, "Did you mean 'cal_217'"),
        (["cal_143"], {}, "is fixed by the model"),
        (["dust"], {}, "not a global parameter"),
        (
            ["ps1_143"],
            {"spectra": "example:planck_sim", "model": "umilta2019"},
            "arbitrary rotation",
        ),
        ([], {"spectra": None}, "give `spectra`"),
        ([], {"sampel": []}, "Did you mean 'sample'"),
    ],
)
def test_bad_options(files, sample, options, message):
    info = joint(files / "2.fits", sample)
    info["theory"][REFIT] |= options
    with pytest.raises(LoggedError, match=message):
        get_model(info)


def test_the_data_count_once(files):
    info = joint(files / "2.fits", ["cal_217"])
    info["likelihood"]["again"] = {"class": LIKELIHOOD}
    with pytest.raises(LoggedError, match="count twice"):
        get_model(info)
    with pytest.raises(LoggedError, match="no likelihood takes the refit"):
        get_model(joint(files / "2.fits", ["cal_217"], {"bandpowers": "example:planck_sim"}))


def chain(root, spectra, samples):
    sampler = {"mcmc": {"max_samples": samples, "covmat": "auto", "Rminus1_stop": 0, "seed": 1}}
    info = joint(spectra, ["cal_217", "dust_beta"], {"nuisance": ["cib"]})
    return info | {"sampler": sampler, "output": str(root)}


def test_resuming_and_post(files, tmp_path):
    spectra = shutil.copy(files / "2.fits", tmp_path / "s.fits")
    run(chain(tmp_path / "c", spectra, 50))
    run(chain(tmp_path / "c", files / "2.fits", 100), resume=True)
    run(str(tmp_path / "c"), override={"sampler": {"mcmc": {"max_samples": 150}}})
    assert len((tmp_path / "c.1.txt").read_text().splitlines()) == 151

    add = {"likelihood": {LIKELIHOOD: {"nuisance": ["cib"]}}}
    post = {"suffix": "same", "remove": {"likelihood": [LIKELIHOOD]}, "add": add}
    again = run({"output": str(tmp_path / "c"), "post": post})[1].samples(combined=True)
    assert again["chi2"].to_numpy() == pytest.approx(
        np.loadtxt(tmp_path / "c.1.txt")[:, -1], abs=0.01
    )

    other = smica.Spectra.load(spectra)
    replace(other, dl=other.dl * 1.001).save(spectra)
    with pytest.raises(LoggedError, match="not compatible"):
        run(chain(tmp_path / "c", spectra, 200), resume=True)


def test_two_mpi_ranks(files, tmp_path):
    pytest.importorskip("mpi4py", reason="needs the mpi extra")
    folder = Path(sys.executable).parent
    mpiexec = shutil.which("mpiexec", path=folder) or shutil.which("mpiexec")
    for samples, flags in ((60, []), (120, ["--resume"])):
        (tmp_path / "j.yaml").write_text(
            yaml_dump(chain(tmp_path / "c", files / "2.fits", samples))
        )
        arguments = [mpiexec, "-n", "2", folder / "cobaya-run", tmp_path / "j.yaml", *flags]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        assert [len(np.loadtxt(tmp_path / f"c.{rank}.txt")) for rank in (1, 2)] == [samples] * 2


def test_a_run_compares_joint_with_frozen(files, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, path, **options: drawn.append(figure) or path.touch()
    )
    info = chain("ignored", "ignored", 400)
    del info["theory"][REFIT]["model"]
    info["params"]["dust_beta"] = {"prior": {"min": 1, "max": 2}}
    (tmp_path / "c.yaml").write_text(yaml_dump(info))
    analysis = {"data": {"sacc": str(files / "2.fits")}, "model": MODEL, "cobaya": "c.yaml"}
    (tmp_path / "a.yaml").write_text(yaml_dump(analysis))
    Analysis(tmp_path / "a.yaml", tmp_path / "out").run()
    assert "Shifts from a, frozen" in (tmp_path / "out/shifts_frozen.md").read_text()
    assert REFIT not in (tmp_path / "out/chains_frozen/run.yaml").read_text()
    labels = " ".join(
        axes.get_xlabel() for axes in max(drawn, key=lambda figure: len(figure.axes)).axes
    )
    assert all(symbol in labels for symbol in ("ns", "beta", "217"))
