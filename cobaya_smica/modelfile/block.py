"""The `model` block of a YAML file."""

import glob
import re
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._util.errors import InputError, blame, suggest
from .._util.files import PathLike, locate
from .._util.yaml_file import Section, validate
from ..data.matrices import Form
from ..io.template import template_options, with_file
from ..model.component import Component
from ..model.components.cmb import CMB
from ..model.components.correlation import Correlation
from ..model.components.foreground import Foreground
from ..model.components.free_matrix import FreeMatrix
from ..model.components.moments import Moments
from ..model.components.noise import Noise
from ..model.components.shot_noise import ShotNoise
from ..model.components.source import Source
from ..model.components.source_correlation import SourceCorrelation
from ..model.model import Model
from ..model.response import Response
from ..model.responses.choice import KINDS
from .archive import stored_values

TYPES: dict[str, type[Component]] = {
    "cmb": CMB,
    "foreground": Foreground,
    "shot_noise": ShotNoise,
    "matrix": FreeMatrix,
    "moments": Moments,
    "source": Source,
    "noise": Noise,
    "correlation": Correlation,
    "source_correlation": SourceCorrelation,
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "parametric": {},
    "blind": {},
    # Their eq. 20. Their own errors are those of `smooth: false` and `split_errors: false`.
    "umilta2019": {
        "components": ["cmb", {"type": "foreground", "dimension": 2}, "shot_noise"],
    },
    # Their section 4.1
    "patanchon2005": {
        "form": "coadded",
        "components": [
            {"type": "cmb", "blind": True},
            {"type": "foreground", "name": "galaxy"},
            {"type": "source", "name": "ps", "sed": "power_law", "beta": -2, "index": 0},
        ],
    },
}

Values = float | list[float]


class _Saved(Section):
    fit: str


class _Block(Section):
    preset: str = "default"
    components: list[dict[str, Any] | str] = []
    change: dict[str, dict[str, Any] | None] = {}
    calibration: float | None = None
    efficiency: float | None = None
    beams: float | Literal["auto"] | None = None
    leakage: float | tuple[float, ...] | Literal["auto"] | None = None
    angles: float | None = None
    birefringence: float | None = None
    band_shifts: float | None = None
    responses: list[dict[str, Any] | str] = []
    correlated: bool = True
    correlated_noise: list[tuple[str, str]] = []
    calibration_lmax: int | None = None
    reference: str | None = None
    fixed: dict[str, Values | _Saved] = {}
    priors: dict[str, tuple[Values, Values]] = {}
    form: Form | None = None
    criterion: Literal["kullback_leibler", "gaussian"] | None = None
    mask_exponent: float | None = None
    smooth: bool = True
    split_errors: bool = True
    complete_errors: bool = False


def read_model(block: Mapping[str, Any] | str | None, folder: PathLike = ".") -> Model:
    """Make a model from the `model` block of an analysis file.

    Parameters
    ----------
    block
        The block as a mapping, a preset's name, or None for the default.
    folder
        The folder that its paths are relative to.

    Returns
    -------
    Model
        The model, for `fit`.

    Examples
    --------
    >>> print(read_model({"components": ["cmb"]}).describe())
    cmb: free power in each bin; blackbody SED
    """
    with blame("model"):
        given = {"preset": block} if isinstance(block, str) else dict(block or {})
        if (preset := validate(_Block, given).preset) not in PRESETS:
            raise InputError(f"there is no preset '{preset}'. {suggest(preset, PRESETS)}")
        options = dict(validate(_Block, PRESETS[preset] | given))
        options["preset"] = preset if preset in ("parametric", "blind") else None
        for name, change in options["change"].items():
            if change and change.get("template"):
                with blame(f"change: {name}"):
                    change["template"] = _from_folder(change["template"], Path(folder))
        components = []
        fields: dict[str, str] = {}
        for item in options.pop("components"):
            item = {"type": item} if isinstance(item, str) else dict(item)
            field = item.pop("field", None)
            components.append(_component(item, Path(folder)))
            fields |= {components[-1].name: str(field).upper()} if field else {}
        options["responses"] = tuple(_response(item, Path(folder)) for item in options["responses"])
        fixed: dict[str, Any] = {}
        for pattern, value in options.pop("fixed").items():
            saved = isinstance(value, _Saved)
            fixed |= stored_values(Path(folder, value.fit), pattern) if saved else {pattern: value}
        return Model(tuple(components), fixed=fixed, fields=fields, **options)


def _component(options: dict[str, Any], folder: Path) -> Component:
    if not isinstance(name := options.pop("type", None), str):
        raise InputError(f"a component has no `type`. {suggest('', TYPES)}")
    with blame(f"component {options.get('name', name)}"):
        kind = TYPES.get(name) or _user_class(name, Component, TYPES)
        if kind is Foreground and isinstance(options.get("pivot"), str | int):
            options["pivot"] = [options["pivot"]]
        component: Any = validate(kind, options)
        if template := getattr(component, "template", None):
            component = replace(component, template=_from_folder(template, folder))
        return component


def _response(item: dict[str, Any] | str, folder: Path) -> Response:
    options = {"type": item} if isinstance(item, str) else dict(item)
    if not isinstance(name := options.pop("type", None), str):
        raise InputError(f"a response has no `type`. {suggest('', KINDS)}")
    with blame(f"response {options.get('name', name)}"):
        response = validate(KINDS.get(name) or _user_class(name, Response, KINDS), options)
    paths = {key: _from_folder(path, folder) for key, path in _paths(response).items()}
    return replace(response, **paths)


def _paths(response: Response) -> dict[str, str]:
    """The files that a built-in response reads, by their keys."""
    keys = ("modes", "covariance", "template") if type(response) in KINDS.values() else ()
    return {key: path for key in keys if (path := getattr(response, key, None))}


def _from_folder(template: Any, folder: Path) -> Any:
    if str(template_options(template)["file"]).startswith("example:"):
        return template
    return with_file(template, lambda file: str((folder / file).absolute()))


def _user_class(name: str, base: type, known: Mapping[str, Any]) -> Any:
    module, _, attribute = name.rpartition(".")
    if not module:
        raise InputError(f"there is no type '{name}'. {suggest(name, known)}")
    try:
        kind = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"it cannot be imported ({error}). Put it on PYTHONPATH.") from None
    if not (isinstance(kind, type) and issubclass(kind, base) and is_dataclass(kind)):
        raise InputError(f"it must be a dataclass that subclasses cobaya_smica.{base.__name__}.")
    return kind


def _options(item: Any) -> dict[str, Any]:
    """Those of a component or a response, with its `type`."""
    kind, names = type(item), {kind: name for name, kind in (TYPES | KINDS).items()}
    if not is_dataclass(kind):
        raise InputError(f"{kind.__name__} must be a dataclass, for its options to be saved.")
    return {"type": names.get(kind, f"{kind.__module__}.{kind.__qualname__}"), **asdict(item)}


def model_block(model: Model) -> dict[str, Any]:
    """The block that `read_model` turns back into this model."""
    components = [
        _options(c) | ({"field": model.fields[c.name]} if c.name in model.fields else {})
        for c in model.components
    ]
    plain = {key: value for key, value in vars(model).items() if key != "fields"}
    return plain | {
        "preset": model.preset or "default",
        "components": components,
        "responses": list(map(_options, model.responses)),
        "fixed": {name: np.asarray(value).tolist() for name, value in model.fixed.items()},
        "priors": {n: [np.asarray(v).tolist() for v in prior] for n, prior in model.priors.items()},
    }


def model_files(model: Model) -> list[Path]:
    """The tables that a model reads."""
    templates = [t for c in model.components if (t := getattr(c, "template", None))]
    templates += [t for change in model.change.values() if change and (t := change.get("template"))]
    templates += [path for response in model.responses for path in _paths(response).values()]
    files: list[Path] = []
    for template in (str(template_options(t)["file"]) for t in templates):
        pattern, placeholders = re.subn("{(map|channel)}", "*", glob.escape(template))
        if placeholders:
            files += map(Path, sorted(glob.glob(pattern)))  # noqa: PTH207
        else:
            files.append(locate(template, "template"))
    return files
