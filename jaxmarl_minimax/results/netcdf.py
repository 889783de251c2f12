"""Curves of any name and type in netCDF 3, which has few types and only Latin names."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import xarray

from jaxmarl_minimax.core.files import atomic_write, check_readable

LARGEST_VARIABLE = 2**31 - 4  # in bytes, in the netCDF that SciPy writes
_NATIVE = "bool", "int8", "int16", "int32", "float32", "float64"
_TYPE = "numpy_dtype"


def stored_itemsize(dtype: np.dtype) -> int:
    return dtype.itemsize if dtype.name in _NATIVE else max(dtype.itemsize, 8)


def write_netcdf(path: Path, curves: xarray.Dataset) -> None:
    stored = curves.assign({name: _encoded(x.variable) for name, x in curves.items()})
    with atomic_write(path) as draft:
        _renamed(stored, lambda name: quote(name, "/:+-()[]=,@")).to_netcdf(draft, engine="scipy")


def read_netcdf(path: Path) -> xarray.Dataset:
    check_readable(2 * path.stat().st_size)  # its bytes are swapped as it is read
    stored = _renamed(xarray.load_dataset(path, engine="scipy"), unquote)
    return stored.assign({name: _decoded(x.variable) for name, x in stored.items()}).drop_encoding()


def _renamed(curves: xarray.Dataset, rename: Callable[[str], str]) -> xarray.Dataset:
    names = map(str, {*curves.variables, *curves.dims})
    return curves.rename({name: rename(name) for name in names if rename(name) != name})


def _encoded(curve: xarray.Variable) -> xarray.Variable:
    """Other types go as float64 where that is exact, and otherwise as 32-bit words."""
    values, note = curve.values, {_TYPE: curve.dtype.name}
    if curve.dtype.name in _NATIVE:
        return curve
    if values.dtype.kind != "c" and np.abs(wide := values.astype(np.float64)).max() < 2**53:
        return xarray.Variable(curve.dims, wide, note)
    words = np.ascontiguousarray(values)[..., None].view(np.int32)
    return xarray.Variable((*curve.dims, f"words_{words.shape[-1]}"), words, note)


def _decoded(curve: xarray.Variable) -> xarray.Variable:
    if _TYPE not in curve.attrs:
        return curve
    if curve.dtype.kind == "f":
        return xarray.Variable(curve.dims, curve.values.astype(curve.attrs[_TYPE]))
    words = np.ascontiguousarray(curve.values, np.int32)
    return xarray.Variable(curve.dims[:-1], words.view(curve.attrs[_TYPE])[..., 0])
