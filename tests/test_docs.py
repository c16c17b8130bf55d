"""The manual's examples, and files that earlier releases wrote."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
import yaml
from matplotlib.figure import Figure
from skies import ROOT

import cobaya_smica as smica
from cobaya_smica._util.yaml_file import validate
from cobaya_smica.analysis.schema import AnalysisFile
from cobaya_smica.campaign.schema import CampaignFile
from cobaya_smica.model.presets import complete

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
SCRIPT = runpy.run_path(ROOT / "scripts" / "make_tutorial.py")


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(code, id=f"{page.name}-{index}")
        for page in PAGES
        for index, code in enumerate(pattern.findall(page.read_text(encoding="utf-8")))
    ]


@pytest.fixture
def run_page(tmp_path, monkeypatch, no_drawing):
    """Run a page's blocks in an empty folder, and give the names that they define."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": __name__}
        for value, image in SCRIPT["run"](page.read_text(encoding="utf-8"), names):
            assert isinstance(value, Figure) == bool(image)
        return names

    return run


@pytest.mark.filterwarnings("error::cobaya_smica.BadFitWarning")
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if "```python" in page.read_text(encoding="utf-8") and page != TUTORIAL
    ],
    ids=lambda page: page.name,
)
def test_python_examples_run(page, run_page, capsys):
    run_page(page)
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


@pytest.mark.filterwarnings("error::cobaya_smica.BadFitWarning")
def test_the_tutorial_ends_as_it_says(run_page):
    names = run_page(TUTORIAL)
    truth = yaml.safe_load(Path("maps/truth.yaml").read_text(encoding="utf-8"))
    posterior, by_command = names["posterior"], smica.load_run("out")
    assert not names["findings"].alarm
    assert "Nothing is amiss" in Path("out/checks.md").read_text(encoding="utf-8")
    for name in ("ombh2", "omch2", "ns", "H0"):
        sigma = posterior.sigma(name)
        assert posterior.mean(name) == pytest.approx(truth[name], abs=3 * sigma)
        assert posterior.mean(name) == pytest.approx(by_command.mean(name), abs=0.1 * sigma)


def test_the_notebook_is_the_tutorial():
    """After an edit of the page, run scripts/make_tutorial.py."""
    text = TUTORIAL.read_text(encoding="utf-8")
    stored = nbformat.read(TUTORIAL.with_suffix(".ipynb"), as_version=4)
    nbformat.validate(stored)
    assert stored.cells == SCRIPT["notebook"](text).cells
    assert sum(cell.cell_type == "code" for cell in stored.cells) == text.count("```") / 2


@pytest.mark.parametrize("text", blocks("yaml"))
def test_yaml_examples_are_valid(text, spectra):
    content = yaml.safe_load(text)
    if "seeds" in content:
        assert validate(CampaignFile, content).likelihoods
    elif "data" in content:
        assert validate(AnalysisFile, content).data.model_fields_set
    elif "preset" in content.get("model", ()):
        assert complete(smica.read_model(content["model"]), spectra).components
    elif "model" in content:
        assert smica.fit(spectra, smica.read_model(content["model"])).verdict.passed
    else:
        for name, options in (content["likelihood"] | content["theory"]).items():
            assert set(options or {}) <= set(getattr(smica, name.partition(".")[2]).get_defaults())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("version", [1, 2, "2_maps", 3])
def test_stored_files_still_open(version):
    stored = ROOT / "tests" / "stored"
    spectra = smica.Spectra.load(stored / f"v{version}.spectra.fits.gz")
    bandpowers = smica.BandPowers.load(stored / f"v{version}.bandpowers.fits.gz")
    fit = smica.load_fit(stored / f"v{version}.fit.npz")
    assert fit.spectra.fingerprint() == spectra.fingerprint()
    assert fit.bandpowers.covariance == pytest.approx(bandpowers.covariance)
    assert smica.fit(spectra, fit.model).bandpowers.dl == pytest.approx(bandpowers.dl, abs=0.5)
    assert (bandpowers.default_covariance, bandpowers.verdict.passed) == (
        fit.bandpowers.default_covariance,
        True,
    )
    assert len(bandpowers.verdict.input_warnings) == len(spectra.warnings) == (version == 3)
