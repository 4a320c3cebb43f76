"""The file format of results: netCDF-4, with a version and a checksum."""

import hashlib
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from adasgd_jax._core.files import write_atomically

FORMAT = "adasgd-jax sweep"
# Format 1 is format 2 without faults.
FORMAT_VERSION = 2


def _checksum(dataset: xarray.Dataset) -> str:
    digest = hashlib.sha256()
    for name in sorted(map(str, dataset.variables)):
        values = dataset[name].to_numpy()
        is_text = values.dtype.kind in "OUT"
        digest.update(repr((name, dataset[name].dims, values.shape)).encode())
        digest.update(repr(values.tolist()).encode() if is_text else values.tobytes())
    return digest.hexdigest()


def _renamed(dataset: xarray.Dataset, rename: Any) -> xarray.Dataset:
    names = map(str, {*dataset.data_vars, *dataset.dims})
    return dataset.rename({name: rename(name) for name in names if rename(name) != name})


def write(dataset: xarray.Dataset, path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
    # In netCDF a slash, as in "test/loss", would name a group.
    stored = _renamed(dataset, lambda name: name.replace("%", "%25").replace("/", "%2F"))
    stored = stored.drop_encoding().assign_attrs(
        format=FORMAT, format_version=FORMAT_VERSION, checksum=_checksum(dataset)
    )
    # Built in memory, since HDF5 does not recover from a failed write.
    write_atomically(path, bytes(stored.to_netcdf(engine="h5netcdf")))


def read(path: Path) -> xarray.Dataset:
    if not path.is_file():
        raise FileNotFoundError(f"there is no result file {path}")
    try:
        stored = xarray.load_dataset(path, engine="h5netcdf")
    except PermissionError:
        raise
    except Exception as error:  # HDF5 reports damage by many types.
        raise ValueError(f"{path} is damaged, or is no netCDF-4 file") from error
    attrs = {k: v.item() if isinstance(v, np.generic) else v for k, v in stored.attrs.items()}
    if attrs.pop("format", None) != FORMAT:
        raise ValueError(f"{path} is not the result of a sweep")
    if (version := attrs.pop("format_version", None)) not in (1, FORMAT_VERSION):
        raise ValueError(f"{path} has format {version}; upgrade adasgd-jax to read it")
    dataset = _renamed(stored, urllib.parse.unquote)
    if attrs.pop("checksum", None) != _checksum(dataset):
        raise ValueError(f"{path} is damaged: its data do not match their checksum")
    dataset.attrs = attrs
    return dataset
