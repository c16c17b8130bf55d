"""The keys of an analysis file that describe filters."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .._util.yaml_file import Names, Section, says_none

Degree = Annotated[int, Field(ge=0, le=50)]


class TransferFile(Section):
    """A path alone is a file that `cobaya-smica transfer` wrote."""

    file: str | None = None
    isotropic: bool | None = None
    column: str | None = None
    matrix: str | None = None
    spectra: Names = []

    @property
    def path(self) -> str:
        return self.file or self.matrix or ""

    @property
    def is_estimated(self) -> bool:
        return self.file is not None and self.isotropic is None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.matrix or self.spectra:
            if not (self.matrix and self.spectra) or self.model_fields_set > {"matrix", "spectra"}:
                raise ValueError("give a `matrix` with its `spectra`, and with no other key.")
        elif not self.file:
            raise ValueError("give a `file`, or a `matrix` and its `spectra`.")
        elif self.isotropic is None and (self.column or not self.file.endswith(".npz")):
            raise ValueError(
                "a table by l must say how its filter acts, on which the errors and the "
                "cross-spectra depend. Give {file: ..., isotropic: false} if it removes some modes "
                "of each l, as a filter along scans does, or `true` if it scales them all alike."
            )
        return self


def _transfer(value: Any) -> Any:
    return None if says_none(value) else {"file": value} if isinstance(value, str) else value


TransferKey = Annotated[TransferFile | None, BeforeValidator(_transfer)]


class SimulatedFilterBlock(Section):
    """The `filter` of a simulation. A number alone is its `degree`."""

    degree: Degree | dict[str, Degree] = 3
    span: Literal["scan", "ring"] = "scan"
    weighted: bool = True
    transfer: TransferKey = None

    @model_validator(mode="before")
    @classmethod
    def _from_degree(cls, value: Any) -> Any:
        return {"degree": value} if isinstance(value, str | int) else value
