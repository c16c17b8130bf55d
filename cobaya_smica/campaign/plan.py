"""A campaign file, checked and laid out as cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from .._util.errors import InputError, blame
from .._util.files import PathLike, files_named_in, fingerprint
from .._util.source_code import package_fingerprint
from .._util.yaml_file import Names, read_yaml, validate
from ..analysis.cobaya_file import CobayaFile
from ..analysis.data_schema import BinsSection
from ..analysis.fingerprints import posterior_fingerprint
from ..analysis.simulation_schema import Simulation
from ..analysis.simulator import Simulator
from ..data.channel import parse_fields
from ..model.model import Model
from ..modelfile import read_model
from ..modelfile.block import model_files
from ..modelfile.dependencies import model_fingerprint
from .schema import CampaignFile, LikelihoodChoice


@dataclass(frozen=True, eq=False)
class Sky:
    """One sky at one sky fraction. `key` changes with anything that changes its draws."""

    name: str
    fraction: str
    simulator: Simulator
    key: str

    def entropy(self, seed: int) -> list[int]:
        """Skies draw independently, and whatever else the campaign holds."""
        return [self.simulator.block.seed, seed, crc32(self.name.encode())]


class Choice(NamedTuple):
    cobaya: CobayaFile
    section: LikelihoodChoice
    key: str


class Case(NamedTuple):
    """A fit of one sky or, with a `likelihood`, the inference from it."""

    sky: Sky
    model: str
    likelihood: str | None
    name: str
    key: str


class Plan:
    """Paths are relative to the file, but the simulations' are to `data_dir` if it is given."""

    def __init__(self, path: PathLike, data_dir: PathLike | None = None) -> None:
        self.path = Path(path)
        self.data_dir = self.path.parent if data_dir is None else Path(data_dir)
        if data_dir is not None and not self.data_dir.is_dir():
            raise InputError(f"{data_dir}: no such folder. Check --data-dir.")
        with blame(path):
            content = read_yaml(path)
            if "data" in content:
                raise InputError(
                    "this is an analysis file, not a campaign. Use `cobaya-smica run`."
                )
            self.file = file = validate(CampaignFile, content)
            self.models: dict[str, Model] = {}
            for name, block in file.models.items():
                with blame(f"models.{name}"):
                    self.models[name] = read_model(block, self.path.parent)
            self.choices = {name: self._choice(name) for name in file.likelihoods}
            self.skies = list(self._skies(content.get("simulation") or {}))
            self._model_keys = {
                name: fingerprint(model_fingerprint(model), file.accept_bad_fit)
                for name, model in self.models.items()
            }

    def _choice(self, name: str) -> Choice:
        section, file = self.file.likelihoods[name], self.file
        with blame(f"likelihoods.{name}"):
            cobaya = CobayaFile(self.path.parent / section.cobaya, Path())
            cobaya.change(section.options, section.refit, section.params, self.path.parent)
            if file.accept_bad_fit:
                cobaya.accept_bad_fit()
            if section.test and file.inference == "chains":
                raise InputError("`test` compares best fits. Remove it, or `inference: chains`.")
            key = fingerprint(
                posterior_fingerprint(cobaya), section.test, file.priors, file.inference
            )
        return Choice(cobaya, section, key)

    def _skies(self, shared: dict) -> Iterator[Sky]:
        file = self.file
        settings = [choice.cobaya.camb_settings() for choice in self.choices.values()] or [{}]
        if any(other != settings[0] for other in settings):
            raise InputError(
                "the cobaya files differ in their settings of CAMB, so they cannot share a true "
                "spectrum. Make them agree, or run two campaigns."
            )
        entries = file.skies or {file.simulation.sky: None}
        fractions: list[float | None] = [*file.fsky] or [None]
        for (name, entry), fsky in product(entries.items(), fractions):
            own = {"sky": entry} if isinstance(entry, str) else dict(entry or {})
            with blame(f"skies.{name}"):
                bins = validate(BinsSection, own.pop("bins")) if "bins" in own else file.bins
                fields = parse_fields(validate(Names, own.pop("fields", file.fields)))
                block = validate(
                    Simulation, shared | own | ({} if fsky is None else {"fsky": fsky})
                )
                simulator = Simulator(block, bins.build(), fields, self.data_dir, settings[0])
                inputs = (
                    block.model_dump(),
                    bins.model_dump(),
                    fields,
                    settings[0],
                    name,  # it seeds the draws
                    package_fingerprint(),
                    version("camb"),
                )
                key = fingerprint(inputs, *simulator.paths())
            yield Sky(name, f"fsky={fsky:g}" if len(file.fsky) > 1 else "", simulator, key)

    def inputs(self) -> list[Path]:
        """The files that the campaign reads."""
        files = [self.path, *(file for sky in self.skies for file in sky.simulator.paths())]
        files += [file for model in self.models.values() for file in model_files(model)]
        for cobaya, _, _ in self.choices.values():
            files += [cobaya.path, *files_named_in(cobaya.info)]
        return files

    def cases(self, sky: Sky) -> list[Case]:
        """Each model's fit, followed by the inferences from it."""
        cases = []
        for model, likelihood in product(self.models, [None, *self.choices]):
            parts = [sky.name, sky.fraction, model * (len(self.models) > 1), likelihood]
            key = fingerprint(self._model_keys[model], likelihood and self.choices[likelihood].key)
            cases.append(Case(sky, model, likelihood, "/".join(filter(None, parts)), key))
        return cases
