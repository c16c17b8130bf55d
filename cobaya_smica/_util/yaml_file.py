"""Our own YAML files: read as typed, and checked against a schema."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from .errors import InputError, blame, suggest
from .files import PathLike, read_text

T = TypeVar("T")
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
"""A list of words, or one alone."""


def says_none(value: Any) -> bool:
    """Whether a key that could name a file or a number is turned off."""
    return str(value).lower() in ("none", "false", "no")


class Section(BaseModel):
    """A mapping in a YAML file."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class FileSection(Section):
    """A path alone, or a mapping with `file` and options."""

    file: str

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert: `030` stays a name, `1e-3` is a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1} repeats `{key.value}`. Keep one.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        if "\ufffd" in node.value:
            raise InputError(f"line {node.start_mark.line + 1} is not UTF-8. Save it as UTF-8.")
        return super().construct_scalar(node)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^\.inf$"), ["."])


def read_yaml(path: PathLike) -> dict[str, Any]:
    with blame(path):
        if "\0" in (text := read_text(path)):
            raise InputError("this is not UTF-8 text. Save it as UTF-8.")
        try:
            content = yaml.load(text.replace("\N{NO-BREAK SPACE}", " "), _Loader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f"line {mark.line + 1}" if mark else "it"
            raise InputError(
                f"{where} is not valid YAML ({getattr(error, 'problem', error)}). Indent with "
                "spaces, put a space after each colon, and quote text that starts with { or *."
            ) from None
        if not isinstance(content, dict):
            raise InputError("it must hold `key: value` lines. See `cobaya-smica init`.")
        return content


def validate(kind: type[T], content: Any) -> T:
    """Convert `content`, or raise an `InputError` that names the first bad key."""
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(content)
    except ValidationError as failure:
        unknown = ("extra_forbidden", "unexpected_keyword_argument")
        # A misspelt key is also a missing one, and the spelling is the better clue.
        error = min(failure.errors(), key=lambda e: (e["type"] not in unknown, -len(e["loc"])))
    path = _key_path(content, error["loc"])
    if error["type"] in unknown:
        hint = suggest(str(error["loc"][-1]), sorted(set(_keys(kind))))
        hint = hint if hint.startswith("Did") else "Remove it, or check its indentation."
        raise InputError(f"`{path}` is not a known key. {hint}")
    if error["type"].startswith("missing"):
        raise InputError(f"`{path}` is missing. Add it.")
    if error["type"] == "value_error":
        raise InputError(f"{path + ': ' if path else ''}{error['ctx']['error']}")
    need = re.sub(r" or (an )?instance of \w+", "", error["msg"]).replace("Input", "it")
    raise InputError(f"`{path}` is {str(error['input'])[:60]!r}, but {need[0].lower()}{need[1:]}.")


def _key_path(content: Any, location: tuple[int | str, ...]) -> str:
    """The keys that lead to an error, without the names of the types that pydantic tried."""
    path = ""
    for index, key in enumerate(location):
        if isinstance(content, list) and isinstance(key, int) and key < len(content):
            path, content = f"{path}[{key + 1}]", content[key]
        elif isinstance(content, dict) and (key in content or index == len(location) - 1):
            path, content = f"{path}.{key}", content.get(key)
    return path.lstrip(".")


def _keys(kind: Any) -> Iterator[str]:
    """Every key in a schema, at any depth."""
    fields = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", {})
    yield from fields
    for inner in (
        *getattr(kind, "__args__", ()),
        *(getattr(f, "annotation", None) for f in fields.values()),
    ):
        yield from _keys(inner)
