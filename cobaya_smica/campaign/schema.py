"""The campaign file."""

import re
from typing import Annotated, Any, Literal

from cobaya.yaml import yaml_load
from pydantic import BeforeValidator, Field, model_validator

from .._util.yaml_file import Names, Section
from ..analysis.data_schema import BinsSection
from ..analysis.simulation_schema import Simulation

MAX_SEEDS = 100_000


def _typed(value: Any) -> Any:
    """Our files keep scalars as text, where cobaya wants its numbers and booleans."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\w.][\w.+-]*", value):
        return yaml_load(f"value: {value}")["value"]
    return value


CobayaBlock = Annotated[dict[str, Any], BeforeValidator(_typed)]


class LikelihoodChoice(Section):
    """A cobaya file, and changes to it."""

    cobaya: str
    options: CobayaBlock = {}
    refit: CobayaBlock = {}
    params: CobayaBlock = {}
    test: dict[str, float] = Field({}, max_length=1)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"cobaya": value} if isinstance(value, str) else value


def _by_name(value: Any) -> Any:
    """A list of names stands for a mapping from each to itself."""
    value = [value] if isinstance(value, str) else value
    return (
        {name: name for name in value}
        if isinstance(value, list) and all(isinstance(v, str) for v in value)
        else value
    )


class CampaignFile(Section):
    seeds: int = Field(ge=2, le=MAX_SEEDS)
    bins: BinsSection
    fields: Names = ["T"]
    simulation: Simulation = Simulation()
    skies: Annotated[dict[str, dict[str, Any] | str | None], BeforeValidator(_by_name)] = {}
    fsky: Annotated[list[float], BeforeValidator(lambda v: v if isinstance(v, list) else [v])] = []
    models: Annotated[dict[str, dict[str, Any] | str | None], BeforeValidator(_by_name)] = Field(
        {"default": None}, min_length=1
    )
    likelihoods: dict[str, LikelihoodChoice] = {}
    priors: dict[str, Annotated[float, Field(gt=0)]] = {}
    inference: Literal["best_fit", "chains"] = "best_fit"
    accept_bad_fit: bool = False
