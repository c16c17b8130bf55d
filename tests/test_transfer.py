"""Transfer functions on spectra, against closed forms and skies that are filtered mode by mode."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from skies import ROOT

import cobaya_smica as smica
from cobaya_smica._util.archive import write_archive
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.model.observation import Observation
from cobaya_smica.sky.fiducial import fiducial
from cobaya_smica.sky.shapes import dl_factor

LMAX = 100
ELL = np.arange(LMAX)
BINS = smica.Bins.linear(20, LMAX, 10)
PER_DL = 1 / dl_factor(np.maximum(ELL, 1))
POLARISED = ["EE", "EB", "BE", "BB"]


def channels(count):
    return [smica.Channel(name, 100 + 40 * i, fsky=1.0) for i, name in enumerate("abc"[:count])]


def binned(dl, **options):
    """Spectra from dl[l, map, map]."""
    count = dl.shape[1] // len(options.get("fields", "T")) // options.get("splits", 1)
    options = {"channels": channels(count), "bins": BINS, "check_units": False} | options
    return smica.Spectra.from_cl(dl * PER_DL[:, None, None], **options)


def through(spectra, a, b, dl):
    return spectra.pair_window(a, b) @ dl[: spectra.windows[0].shape[1]]


@pytest.mark.parametrize("isotropic", [True, False])
@given(cut=st.integers(21, 70), slope=st.floats(-2, 2))
def test_a_high_pass_filter_drops_its_bins_and_the_windows_carry_it(isotropic, cut, slope):
    sky, passed = 1000 * (np.maximum(ELL, 1) / 50) ** slope, (cut <= ELL) * (1 - 10 / (ELL + 20))
    cross = np.sqrt(passed) if isotropic else passed
    raw = binned(sky[:, None, None] * np.array([[passed, cross], [cross, 1 + 0 * ELL]]).T)
    function = smica.TransferFunction(passed, isotropic=isotropic)
    spectra = smica.correct_transfer(raw, [function, None])
    kept = BINS.window() @ passed > 0.05
    assert spectra.present[:, 0, 0].tolist() == spectra.present[:, 0, 1].tolist() == kept.tolist()
    assert spectra.present[:, 1, 1].all()
    for a, b in (0, 0), (0, 1), (1, 1):
        used = spectra.present[:, a, b]
        assert spectra.dl[used, a, b] == pytest.approx(through(spectra, a, b, sky)[used])
        assert spectra.pair_window(a, b).sum(axis=1)[used] == pytest.approx(1)
    assert not spectra.pair_window(0, 0)[np.flatnonzero(kept), :cut].count_nonzero()
    alone = smica.correct_transfer(raw.select(["a"]), [function])
    assert alone.bins.lmin.tolist() == BINS.lmin[kept].tolist()


@given(seed=st.integers(0, 10**6), empty=st.integers(0, 3), lmax=st.sampled_from([70, 100]))
def test_a_matrix_between_bins_and_fields_is_undone(seed, empty, lmax):
    rng, size = np.random.default_rng(seed), len(BINS)
    matrix = np.diag(np.tile(rng.uniform(0.4, 1, size), 4))
    for target, source in (0, 0), (3, 3), (3, 0):
        block = matrix[target * size :, source * size :][:size, :size]
        block += rng.uniform(0, 0.01, (size, size))
    matrix.reshape(4, size, -1)[:, :empty] = 0
    ee, bb = fiducial("EE", LMAX), rng.uniform(1, 3, LMAX) * fiducial("BB", LMAX)
    window = BINS.window()
    seen = matrix @ np.concatenate([window @ ee, np.zeros(2 * size), window @ bb])
    raw = smica.Spectra.from_dl(
        seen.reshape(2, 2, size).T, channels=channels(1), bins=BINS, fields="EB", check_units=False
    )
    transfer = smica.TransferMatrix.from_array(matrix, BINS, POLARISED)
    spectra = smica.correct_transfer(raw.cut(lmax=lmax), [transfer], fields="B")
    assert spectra.fields == ("B",)
    assert spectra.bins.lmin.tolist() == list(range(20 + 10 * empty, lmax, 10))
    assert spectra.dl[:, 0, 0] == pytest.approx(through(spectra, 0, 0, bb))


def filtered_modes(rng, gains, signal, noise):
    """dl[l, map, map] of two splits, whose modes are multiplied by gains(l)[channel, mode]."""
    dl = np.zeros((LMAX, 2 * len(noise), 2 * len(noise)))
    for ell in range(20, LMAX):
        sky = signal**0.5 * rng.standard_normal(2 * ell + 1)
        maps = sky + np.sqrt(noise).repeat(2)[:, None] * rng.standard_normal((len(dl[0]), sky.size))
        maps *= gains(ell).repeat(2, axis=0)
        dl[ell] = maps @ maps.T / sky.size
    return dl


def cuts(*shares):
    """Filters that keep these shares of the modes: their gains, and their transfer functions."""
    kept = np.ceil(np.outer(shares, 2 * ELL + 1))
    functions = {
        s: smica.TransferFunction(k / (2 * ELL + 1), isotropic=False)
        for s, k in zip(shares, kept, strict=True)
    }
    return lambda ell: np.arange(2 * ell + 1) < kept[:, ell, None], [functions[s] for s in shares]


def test_one_filter_for_all_only_lowers_the_count_of_modes():
    gains, functions = cuts(0.4, 0.4)
    raw = binned(filtered_modes(np.random.default_rng(0), gains, 1000, [10, 10]), splits=2)
    spectra = smica.correct_transfer(raw, functions)
    assert spectra.filters is None
    counted = np.add.reduceat([gains(ell)[0].sum() for ell in range(20, LMAX)], BINS.lmin - 20)
    assert spectra.modes == pytest.approx(counted)
    damped = smica.TransferFunction(np.full(LMAX, 0.4), isotropic=True)
    assert smica.correct_transfer(raw, [damped] * 2).modes == pytest.approx(BINS.modes)


@pytest.mark.parametrize("noise", [3.0, 1000.0])
def test_unequal_filters_give_the_right_means_and_covariance(noise):
    """Where the sky is bright, differences of spectra scatter only through the filters."""
    gains, functions = cuts(0.3, 0.7, 1.0)
    rng = np.random.default_rng(1)
    raws = [binned(filtered_modes(rng, gains, 1000, [noise] * 3), splits=2) for _ in range(40)]
    skies = [smica.correct_transfer(raw, [*functions[:2], None]) for raw in raws]
    data = Observation(skies[0], "split", 0)
    total = np.tile(1000 + noise / 2 * np.eye(3), (len(BINS), 1, 1))
    whitening = data.covariance.weights(data.covariance.effective(total), 0.0).whitening
    whitened = np.concatenate([whitening.residual(sky.cross() - 1000) for sky in skies])
    assert np.linalg.eigvalsh(whitened.T @ whitened / len(whitened)) == pytest.approx(1, abs=0.35)
    assert np.abs(whitened.mean(axis=0)).max() < 3.5 / len(whitened) ** 0.5
    drawn = [whitening.residual(data.covariance.draw(total, 0.0, rng)) for _ in range(60)]
    assert np.mean(np.square(drawn)) == pytest.approx(1, abs=0.1)


def test_filtered_spectra_are_fitted_saved_and_cut(tmp_path):
    gains, functions = cuts(0.3, 0.7, 1.0)
    raw = binned(filtered_modes(np.random.default_rng(2), gains, 1000, [30] * 3), splits=2)
    spectra = smica.correct_transfer(raw, functions)
    spectra.save(tmp_path / "spectra.fits")
    assert smica.Spectra.load(tmp_path / "spectra.fits").fingerprint() == spectra.fingerprint()
    model = smica.Model([smica.CMB()])
    # The unfiltered channel sees every mode, so it alone sets the error.
    for part, share in (spectra.cut(lmin=40), 1.0), (spectra.select(["a", "b"]), 0.7):
        result = smica.fit(part, model)
        assert result.goodness.pte > 0.01
        expected = 1000 * np.sqrt(2 / share / part.bins.modes)
        assert result.bandpowers.sigma == pytest.approx(expected, rel=0.15)


def write_tables(folder, transfer, **data):
    """The tables of one channel whose filter passes 0.6 of each field, and 0.02 of E into B."""
    ee, bb = fiducial("EE", LMAX), fiducial("BB", LMAX)
    columns = np.c_[ELL, 0.6 * ee, 0.6 * bb + 0.02 * ee]
    np.savetxt(folder / "dl_a_a.txt", columns, header="l EE BB")
    tables = {"spectra": "dl_{channel1}_{channel2}.txt", "quantity": "dl"}
    content = {
        "data": {
            "channels": [{"name": "a", "frequency": 150, "fsky": 0.1, "transfer": transfer}],
            "tables": tables | {"beams": "none", "nside": "none"},
            "fields": "B",
        }
        | data,
        "bins": {"lmin": 20, "lmax": LMAX, "width": 10},
    }
    (folder / "analysis.yaml").write_text(yaml.safe_dump(content))
    return lambda: Analysis(folder / "analysis.yaml", folder / "out").spectra()


@pytest.mark.parametrize(
    "transfer",
    [{"file": "tf.txt", "isotropic": False}, {"matrix": "tf.npy", "spectra": ["EE", "BB"]}],
)
def test_tables_of_b_are_cleared_of_the_e_that_leaked(tmp_path, transfer):
    rows = np.c_[ELL, np.full((LMAX, 2), [0.6, 0.02])][2:]
    np.savetxt(tmp_path / "tf.txt", rows, header="ell EE EE_to_BB")
    np.save(tmp_path / "tf.npy", np.kron([[0.6, 0], [0.02, 0.6]], np.eye(len(BINS))))
    spectra = write_tables(tmp_path, transfer)()
    assert spectra.fields == ("B",)
    assert spectra.dl[:, 0, 0] == pytest.approx(BINS.window() @ fiducial("BB", LMAX))
    assert spectra.modes == pytest.approx(0.6 * BINS.modes)
    leak = BINS.window() @ fiducial("EE", LMAX) * 0.02 / 0.6
    assert spectra.filters.leak[:, 0, 0] == pytest.approx(leak)


@pytest.mark.parametrize(
    ("transfer", "text", "message"),
    [
        ("tf.txt", "", "isotropic: false"),
        ("tf.npz", "", "Make it with `cobaya-smica transfer`"),
        ({"file": "tf.txt", "isotropic": True}, "2 0.5\n3 0.6\n4 0.7\n", "from l = 2 to 4"),
        (
            {"file": "tf.txt", "isotropic": True},
            "".join(f"{n} 0.5\n" for n in range(25, 200)),
            "from l = 25 to 199, but is needed from 20",
        ),
        ({"file": "tf.txt", "isotropic": True}, "2 50\n3 60\n4 70\n", "peaks at 70"),
        ({"file": "tf.txt", "isotropic": True}, "2 .5 .1\n3 .6 .1\n4 .7 .1\n", "which column"),
        ({"file": "tf.txt", "isotropic": True}, "10 .5\n20 .6\n30 .7\n", "l = 11 has no row"),
        ({"matrix": "tf.txt", "spectra": "BB"}, "1 0\n0 1\n", "numpy.save"),
        ({"matrix": "tf.npy", "spectra": "BB"}, "", "8 × 8, and this is 3 × 3"),
        ({"matrix": "tf.npy"}, "", "with its `spectra`"),
    ],
)
def test_a_bad_transfer_is_refused(tmp_path, transfer, text, message):
    (tmp_path / "tf.txt").write_text(text)
    np.save(tmp_path / "tf.npy", np.eye(3))
    with pytest.raises(smica.InputError, match=message):
        write_tables(tmp_path, transfer)()


def test_filters_of_unknown_overlap_and_other_bins_are_refused():
    raw = binned(np.tile(1000 + np.eye(2), (LMAX, 1, 1)))
    first, second = (smica.TransferMatrix.from_array(np.eye(8) / 2, BINS, ["TT"]) for _ in "ab")
    for other in second, smica.TransferFunction(np.ones(LMAX), isotropic=False):
        with pytest.raises(smica.InputError, match="Estimate them together"):
            smica.correct_transfer(raw, [first, other])
    with pytest.raises(smica.InputError, match="no bin from l = 20 to 29"):
        smica.correct_transfer(raw, [replace(first, bins=smica.Bins.linear(2, 82, 10)), None])
    nothing = smica.TransferFunction(1.0 * (ELL < 10), isotropic=True)
    with pytest.raises(smica.InputError, match="channel b: its `transfer` leaves under 5%"):
        smica.correct_transfer(raw, [None, nothing])


def test_stored_matrices_still_open_and_newer_ones_are_refused(tmp_path):
    stored = smica.TransferMatrix.load(ROOT / "tests" / "stored" / "v1.transfer.npz")
    assert np.diag(stored.block("EE", "BB")) == pytest.approx(np.sin(0.2) ** 2, rel=0.05)
    stored.save(tmp_path / "again.npz")
    again = smica.TransferMatrix.load(tmp_path / "again.npz")
    assert (again.matrix(1, 0) != stored.matrix(1, 0)).nnz == 0
    assert (again.channels, again.pure) == (stored.channels, stored.pure)
    write_archive(tmp_path / "new.npz", "transfer", 2, {}, {})
    with pytest.raises(smica.InputError, match="format"):
        smica.TransferMatrix.load(tmp_path / "new.npz")
