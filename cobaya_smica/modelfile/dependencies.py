"""Everything on which a model's fit depends, apart from the data."""

from .._util.files import files_named_in, fingerprint
from .._util.source_code import code_fingerprint, package_fingerprint
from ..model.model import Model
from .block import model_block, model_files


def model_fingerprint(model: Model) -> str:
    """Of its options, the files that they name, the user's code in it, and the package's."""
    block = model_block(model)
    own = [
        options for options in block["components"] + block["responses"] if "." in options["type"]
    ]
    return fingerprint(
        block,
        package_fingerprint(),
        code_fingerprint(map(type, [*model.components, *model.responses])),
        *model_files(model),
        *files_named_in(own),
    )
