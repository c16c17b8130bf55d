"""Transfer functions of maps: the ring filter, the estimate, and the command."""

import csv
from dataclasses import replace
from functools import cache

import healpy as hp
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import cobaya_smica as smica
from cobaya_smica._util.progress import Reporter
from cobaya_smica.analysis.simulator import Simulator
from cobaya_smica.analysis.stages import Analysis
from cobaya_smica.analysis.truth import Truth
from cobaya_smica.cli.app import app
from cobaya_smica.cosmology.references import Reference
from cobaya_smica.data.transfer import with_lower_bins
from cobaya_smica.maps.car import Car
from cobaya_smica.maps.healpix import Healpix
from cobaya_smica.simulation.ring_filter import RingFilter
from cobaya_smica.sky.fiducial import fiducial
from cobaya_smica.sky.shapes import dl_factor

pytestmark = pytest.mark.filterwarnings("ignore:without `purify`")

NSIDE, LMAX = 16, 32
BINS = smica.Bins.linear(2, 26, 6)
ELL, M = hp.Alm.getlm(LMAX - 1)
CMB = {name: fiducial(name, 400) for name in ("TT", "EE", "BB", "TE")}


@given(
    grid=st.sampled_from([Healpix(8), Car.covering(400), Car.covering(300, (-60, 0), (-70, 50))]),
    degree=st.integers(0, 4),
    centre=st.floats(-0.5, 0.5),
)
def test_the_ring_filter_is_a_weighted_fit_along_each_scan(grid, degree, centre):
    rng = np.random.default_rng(degree)
    theta, phi = grid.places(np.arange(grid.size)).T
    offset = np.angle(np.exp(1j * (phi - centre)))  # the patch lies across longitude 0
    weights = rng.uniform(0.1, 1, grid.size) * (np.abs(offset) < 1.5)
    maps = rng.standard_normal((2, grid.size))
    filtered = RingFilter(grid, weights, degree)(maps)
    assert np.array_equal(filtered[:, weights == 0], maps[:, weights == 0])
    for ring in np.unique(theta):
        if (scan := np.flatnonzero((theta == ring) & (weights > 0))).size > degree + 1:
            fit = np.polyfit(offset[scan], maps[1, scan], degree, w=weights[scan] ** 0.5)
            expected = maps[1, scan] - np.polyval(fit, offset[scan])
            assert filtered[1, scan] == pytest.approx(expected, abs=1e-8)


def test_a_whole_ring_can_be_one_scan():
    theta, phi = (grid := Healpix(8)).places(np.arange(768)).T
    observed = np.abs(np.sin(phi)) < 0.8
    sky = (phi**3 * np.cos(theta) - phi)[None]
    filtered = RingFilter(grid, observed, 3, whole_rings=True)(sky)[0]
    assert np.abs(filtered[observed & (np.abs(np.cos(theta)) < 0.9)]).max() < 1e-9


def draw(seed, fields, band=(2, LMAX)):
    """T, E and B coefficients of a flat D_l, with the same phases."""
    x, y = np.random.default_rng(seed).standard_normal((2, ELL.size))
    alm = np.where(M > 0, (x + 1j * y) / 2**0.5, x) / np.sqrt(dl_factor(np.maximum(ELL, 1)))
    return np.outer([name in fields for name in "TEB"], alm * (band[0] <= ELL) * (band[1] > ELL))


def as_maps(alm):
    return hp.alm2map(alm, NSIDE, lmax=LMAX - 1)


def turned(maps, angle=0.2):
    c, s = np.cos(angle), np.sin(angle)
    return np.array([maps[0], c * maps[1] - s * maps[2], s * maps[1] + c * maps[2]])


def survey_of(maps, fields="TEB", transfers=None, **options):
    channels = [
        smica.MapChannel(name, 100, [m], fwhm=0, transfer=(transfers or {}).get(name))
        for name, m in maps.items()
    ]
    options = {"pixel_window": False, "check_units": False, "purify": False} | options
    return smica.Survey(channels, fields=fields, **options)


def skies(filters, kinds=("TE", "B"), count=6, bands=(None,)):
    for kind in kinds:
        for number, band in enumerate(bands):
            for seed in range(count):
                alm = draw([seed, len(kind), number], kind, band or (2, LMAX))
                yield smica.SimulatedSky(as_maps(alm), filters(alm), kind == "B", band)


@cache
def rotation():
    survey = survey_of({"a": as_maps(draw(0, "TE"))})
    return smica.estimate_transfer(survey, BINS, skies(lambda alm: turned(as_maps(alm))))


def test_a_rotation_mixes_e_into_b_and_is_undone():
    transfer, c, s = rotation(), np.cos(0.2), np.sin(0.2)
    expected = {("EE", "BB"): s * s, ("BB", "BB"): c * c, ("TE", "TE"): c, ("EE", "EB"): c * s}
    for names, value in expected.items():
        assert transfer.block(*names) == pytest.approx(value * np.eye(len(BINS)), abs=2e-3)
    assert transfer.scatter.max() < 1e-3
    # Fitting B alone, E is measured all the same. It is far from the fiducial spectrum here.
    sky = as_maps(draw(98, "E") + 0.2 * draw(99, "B"))
    filtered = survey_of({"a": turned(sky), "b": 1.0001 * sky}, "B", {"a": transfer})
    spectra = smica.map_spectra(filtered, BINS)
    assert spectra.fields == ("B",)
    assert spectra.dl[:, 0, 0].sum() == pytest.approx(spectra.dl[:, 1, 1].sum(), rel=0.25)
    assert spectra.dl[:, 0, 1].sum() == pytest.approx(spectra.dl[:, 1, 1].sum(), rel=0.15)
    assert spectra.filters.leak[:, 0, 0].mean() == pytest.approx((s / c) ** 2, rel=0.25)
    assert spectra.filters.leak[:, 1, 1] == pytest.approx(0)


def test_cuts_in_m_give_their_counts_of_modes():
    """One filter drops m < 4 and the other 2 <= m < 6, so neither holds the other."""
    kept = {"a": M >= 4, "b": (M < 2) | (M >= 6)}
    survey = survey_of({name: as_maps(draw(i, "T")) for i, name in enumerate("abc")}, "T")
    given = skies(lambda alm: {k: as_maps(alm * m) for k, m in kept.items()}, ("T",), 40)
    transfer = smica.estimate_transfer(survey, BINS, given)

    def share(mask):
        return np.add.reduceat(np.bincount(ELL, mask * (1 + (M > 0)))[:26], BINS.lmin) / BINS.modes

    a, b, both = share(kept["a"]), share(kept["b"]), share(kept["a"] & kept["b"])
    for pair, expected in {(1, 1): a, (1, 0): a, (2, 2): b, (2, 1): both}.items():
        assert np.diag(transfer.block("TT", "TT", *pair))[1:] == pytest.approx(
            expected[1:], abs=0.04
        )
    first, second = transfer.pair(1, 1), transfer.pair(2, 2)
    scatter = transfer.scatter[0, 1:].mean(axis=0)
    assert scatter[first, first] == pytest.approx(np.mean(1 / a[1:] - 1), rel=0.3)
    assert scatter[first, second] == pytest.approx(np.mean((both / a / b)[1:] - 1), abs=0.07)
    with pytest.raises(smica.InputError, match="other channels"):
        smica.map_spectra(survey_of({"c": survey.channels[0].maps[0]}, "T", {"c": transfer}), BINS)


def test_a_sharp_cut_under_a_mask_empties_bins_and_halves_the_modes_of_one():
    survey = survey_of({"a": as_maps(draw(0, "T"))}, "T", mask=smica.Mask(latitude=10, apodise=20))
    given = skies(lambda alm: as_maps(alm * (ELL >= 11)), ("T",), 30)
    transfer = smica.estimate_transfer(survey, BINS, given)
    share = (14**2 - 11**2) / BINS.modes[1]
    assert np.diag(transfer.block("TT", "TT")) == pytest.approx([0, share, 1, 1], abs=0.06)
    assert transfer.scatter[0, 1:, 2, 2] == pytest.approx([1 / share - 1, 0, 0], abs=0.35)


def test_bands_measure_what_goes_from_bin_to_bin():
    """The filter copies a third of each mode twelve multipoles up, and empties the first bin."""
    higher = np.flatnonzero((ELL >= 14) & (ELL < 20) & (M <= ELL - 12))

    def moved(alm):
        alm = alm.copy()
        alm[:, higher] += alm[:, higher - 12] / 30
        return as_maps(alm * np.where(ELL < 8, 0.01, 1))

    survey = survey_of({"a": as_maps(draw(0, "T"))}, "T")
    given = skies(moved, ("T",), 20, [(2, 8), (8, LMAX)])
    transfer = smica.estimate_transfer(survey, BINS, given)
    ell = np.arange(2, 8)
    expected = np.sum((2 * ell + 1) * dl_factor(ell + 12) / dl_factor(ell)) / 900 / BINS.modes[2]
    assert transfer.block("TT", "TT")[2, 0] == pytest.approx(expected, rel=0.2)
    sky = survey_of({"a": moved(draw(99, "T"))}, "T", {"a": transfer})
    spectra = smica.map_spectra(sky, BINS)
    assert spectra.bins.lmin.tolist() == [8, 14, 20]
    assert spectra.window[[1], :8].sum() == pytest.approx(expected, rel=0.2)


def test_bright_scales_below_the_bins_are_measured_and_subtracted():
    """The filter turns a little of each E mode below l = 8 into a B mode twelve multipoles up."""
    higher = np.flatnonzero((ELL >= 14) & (ELL < 20) & (M <= ELL - 12))

    def moved(alm):
        alm = alm.copy()
        alm[2, higher] += alm[1, higher - 12] / 10
        return as_maps(alm)

    bins, bands = smica.Bins.linear(8, 26, 6), [(2, 8), (8, LMAX)]
    wider = with_lower_bins(bins, [2, 8])
    assert wider.lmin.tolist() == BINS.lmin.tolist()
    survey = survey_of({"a": as_maps(draw(0, "E"))}, "B")
    transfer = smica.estimate_transfer(survey, wider, skies(moved, ("E", "B"), 12, bands))
    sky = moved(30 * draw(99, "E"))  # far above the fiducial spectrum
    raw, corrected = (
        smica.map_spectra(survey_of({"a": sky}, "B", {"a": t}), bins) for t in (None, transfer)
    )
    assert corrected.bins.lmin.tolist() == [8, 14, 20]
    assert abs(corrected.dl[1, 0, 0]) < 0.3 * raw.dl[1, 0, 0]


@pytest.mark.parametrize("boost", [1, 12])
def test_stripes_in_the_noise_widen_the_errors(boost):
    """The noise is `boost` times larger at m < 2. Its variance follows from the modes' powers."""
    gain, bins = np.where(M < 2, boost, 1), smica.Bins.linear(8, 32, 4)
    unity = smica.TransferFunction(
        {"EE": np.ones(LMAX), "EE_to_BB": np.zeros(LMAX)}, isotropic=True
    )
    channels = [
        smica.MapChannel(
            str(c),
            100 + c,
            [as_maps(gain * (draw([c, s, 0], "E") + draw([c, s, 1], "B"))) for s in range(2)],
            fwhm=0,
            transfer=unity,
        )
        for c in range(5)
    ]
    survey = smica.Survey(channels, fields="B", pixel_window=False, check_units=False, purify=False)
    spectra = smica.map_spectra(survey, bins)
    if boost == 1:
        assert spectra.filters is None
        return
    stripes = 3 / (2 * bins.ell + 1)
    second, fourth = (1 + stripes * (boost**n - 1) for n in (2, 4))
    assert spectra.filters.clumping[1].mean() == pytest.approx(np.mean(fourth / second**2), rel=0.3)
    result = smica.fit(spectra, smica.Model([smica.CMB()]))
    assert result.chi2 / result.dof == pytest.approx(1, abs=0.4)
    assert np.linalg.eigvalsh(result.bandpowers.covariance).min() > 0


def test_skies_of_the_cmb_serve_too():
    def cmb():
        for seed in range(30):
            sky = as_maps(draw(seed, "E") + 0.1 * draw([seed, 1], "B"))
            yield smica.SimulatedSky(sky, 0.9 * turned(sky, 0.05))

    transfer = smica.estimate_transfer(survey_of({"a": as_maps(draw(0, "E"))}, "B"), BINS, cmb())
    assert np.diag(transfer.block("BB", "BB")) == pytest.approx(0.81, abs=0.04)
    assert np.diag(transfer.block("EE", "BB")).mean() == pytest.approx(0.81 * 0.05**2, rel=0.3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda all: all[:9], "there are 3 pure-B skies"),
        (lambda all: all[:6], "no B modes"),
        (lambda all: [s._replace(pure_b=not s.pure_b) for s in all], "as much power in B"),
        (lambda all: [s._replace(filtered=1e3 * s.filtered) for s in all], "far from 1"),
        (lambda all: [s._replace(band=(2, 15)) for s in all], "from l = 14 must lie in just one"),
        (
            lambda all: [s._replace(filtered=all[i ^ 1].filtered) for i, s in enumerate(all)],
            "not of the same skies",
        ),
    ],
)
def test_unfit_skies_are_refused(change, message):
    given = list(skies(lambda alm: turned(as_maps(alm))))
    with pytest.raises(smica.InputError, match=message):
        smica.estimate_transfer(survey_of({"a": given[0].unfiltered}, "B"), BINS, change(given))


def test_an_estimate_holds_only_for_its_own_mask_and_purification():
    survey = survey_of({"a": as_maps(draw(0, "TEB"))}, "B", {"a": rotation()})
    with pytest.raises(smica.InputError, match="purify: false"):
        smica.map_spectra(replace(survey, purify=True), BINS)
    with pytest.raises(smica.InputError, match="another mask"):
        smica.map_spectra(replace(survey, mask=smica.Mask(latitude=5)), BINS)


def transfer_command(*arguments):
    result = CliRunner().invoke(app, ["transfer", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_the_command_reads_pure_skies_of_each_field(tmp_path):
    for field in "TEB":
        for seed in range(5):
            sky = as_maps(draw(seed, field))
            hp.write_map(tmp_path / f"pure{field}_{seed:03}.fits", sky)
            hp.write_map(tmp_path / f"pure{field}_{seed:03}_a.fits", turned(sky))
    channels = [
        {"name": name, "frequency": 100, "fwhm": 0, "unit": "uK", "maps": f"pure{field}_000.fits"}
        for name, field in ("aE", "bB")
    ]
    channels[0]["transfer"] = "tf.npz"
    data = {"channels": channels, "fields": ["T", "E"], "purify": False, "pixel_window": False}
    path = tmp_path / "analysis.yaml"
    path.write_text(yaml.safe_dump({"data": data, "bins": {"lmin": 2, "lmax": 26, "width": 6}}))
    before, after = (tmp_path / f"pure{{field}}_{{seed}}{end}.fits" for end in ("", "_{channel}"))
    transfer_command(path, "--unfiltered", before, "--filtered", after)
    transfer = smica.TransferMatrix.load(tmp_path / "tf.npz")
    assert transfer.channels == {"a": 1}
    assert np.diag(transfer.block("TE", "TE")) == pytest.approx(np.cos(0.2), abs=2e-3)
    with (tmp_path / "tf.csv").open() as stream:
        leaks = [float(row["leak"]) for row in csv.DictReader(stream) if row["field"] == "B"]
    assert leaks == pytest.approx([np.sin(0.2) ** 2] * 4, rel=0.05)
    with pytest.raises(smica.InputError, match="overwritten"):
        transfer_command(path, "--unfiltered", before, "--filtered", after)
    (tmp_path / "pureB_003_a.fits").unlink()
    with pytest.raises(smica.InputError, match=r"pureB_003_a\.fits: no such file"):
        transfer_command(path, "--unfiltered", before, "--filtered", after, "--force")
    with pytest.raises(smica.InputError, match="both paths need"):
        transfer_command(path, "--unfiltered", before, "--filtered", "x.fits", "--force")


@pytest.mark.parametrize(
    "pixels",
    [
        {"nside": 32, "mask": {"latitude": 30, "apodise": 20, "taper": "smooth"}},
        {"car": {"resolution": 100, "dec": [-70, 10], "ra": [-70, 70]}},
    ],
    ids=["healpix", "car"],
)
def test_simulated_filters_are_estimated_and_corrected(tmp_path, monkeypatch, pixels):
    known = Truth(Reference("truth", {"r": 0.0}, {}), CMB)
    monkeypatch.setattr(Simulator, "truth", lambda self: known)
    detectors = [{"name": "a", "frequency": 145, "fwhm": 150, "noise": 0.01}]
    block = {"sky": "none", "instrument": detectors, **pixels}
    content = {
        "bins": {"edges": [12, 24, 36, 48]},
        "data": {"simulation": block, "fields": ["E", "B"]},
    }

    def analysis(**keys):
        block.update(keys)
        (tmp_path / "analysis.yaml").write_text(yaml.safe_dump(content))
        return Analysis(tmp_path / "analysis.yaml", tmp_path / "maps")

    def level(**keys):
        simulator = analysis(**keys).source.simulator
        drawn = [simulator.spectra(known, np.random.default_rng(n), Reporter()) for n in range(5)]
        return np.array([np.einsum("qaa->a", spectra.cross()) for spectra in drawn])

    plain, raw = level(), level(filter={"degree": 5, "transfer": "none"})
    path, folder = analysis(filter={"degree": 5, "transfer": "tf.npz"}).path, tmp_path / "skies"
    transfer_command(path, "--draw", folder, "--skies", 10, "--bands", 1)
    name = "{field}_l{lmin}-{lmax}_{seed}.fits"
    before, after = folder / "unfiltered" / name, folder / "filtered" / "{channel}" / name
    transfer_command(path, "--unfiltered", before, "--filtered", after)
    corrected = level()
    assert raw[:, 0].sum() < 0.9 * plain[:, 0].sum()
    assert corrected[:, 0].sum() == pytest.approx(plain[:, 0].sum(), rel=0.04)
    left = (corrected - plain)[:, 1]  # its mean has the errors of 5 skies and of the estimate's 10
    assert abs(left.mean()) < 3 * left.std(ddof=1) * np.sqrt(1 / 5 + 1 / 10)
    analysis().simulate(None)
    written = Analysis(tmp_path / "maps" / "analysis.yaml", tmp_path / "out").spectra()
    assert written.dl == pytest.approx(analysis().spectra().dl, rel=1e-3)
