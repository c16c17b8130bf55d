"""From an analysis file's `transfer` keys to transfer functions."""

from pathlib import Path

from .._util.errors import InputError
from ..data.bins import Bins
from ..data.transfer import Transfer
from ..io.transfer_file import read_plain_matrix, read_transfer_function, read_transfer_matrix
from .data_schema import Data
from .filter_schema import TransferFile


def transfer_keys(data: Data) -> list[TransferFile | None]:
    """Each channel's: its own, which may be `none`, or else that of `data`."""
    return [
        c.transfer if "transfer" in c.model_fields_set else data.transfer for c in data.channels
    ]


def transfer_path(key: TransferFile, folder: Path) -> Path:
    return folder / Path(key.path).expanduser()


def read_transfer(key: TransferFile, folder: Path, bins: Bins) -> Transfer:
    path = transfer_path(key, folder)
    if key.matrix:
        return read_plain_matrix(path, bins, key.spectra)
    if key.isotropic is not None:
        return read_transfer_function(path, isotropic=key.isotropic, column=key.column)
    if not path.exists():
        raise InputError(f"{path}: no such file. Make it with `cobaya-smica transfer`.")
    return read_transfer_matrix(path)


def read_transfers(data: Data, folder: Path, bins: Bins) -> list[Transfer | None]:
    """Channels that name one file share one object, which says that they share a filter."""
    read: dict[tuple, Transfer] = {}

    def shared(key: TransferFile) -> Transfer:
        same = transfer_path(key, folder).resolve(), key.isotropic, key.column, *key.spectra
        if same not in read:
            read[same] = read_transfer(key, folder, bins)
        return read[same]

    return [shared(key) if key else None for key in transfer_keys(data)]
