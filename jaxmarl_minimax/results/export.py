"""Learning curves as CSV."""

from pathlib import Path

import numpy as np
import xarray

from jaxmarl_minimax.core.files import atomic_write

_ROWS_AT_ONCE = 2**17


def write_csv(path: Path, metrics: xarray.Dataset, grid: list[str]) -> None:
    """A row for each grid point, seed and step. A vector has a column for each of its entries."""
    axes = [*grid, "seed", "step"]
    shape = tuple(metrics.sizes[axis] for axis in axes)
    labels = [_as_texts(metrics[axis]) for axis in axes]
    listed = {
        str(path): (axes.index(str(x.dims[0])), _as_texts(x))
        for path, x in metrics.coords.items()
        if x.ndim == 1 and x.dims[0] in grid and path not in grid
    }
    total = int(np.prod(shape))
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for first in range(0, total, _ROWS_AT_ONCE):
            index = np.unravel_index(np.arange(first, min(first + _ROWS_AT_ONCE, total)), shape)
            columns = {axis: x[i] for axis, x, i in zip(axes, labels, index, strict=True)}
            for name, (along, texts) in listed.items():
                columns[name] = texts[index[along]]
            for metric, curves in metrics.items():
                values = curves.values[index]
                for entry in np.ndindex(values.shape[1:]):
                    columns[f"{metric}{list(entry) or ''}"] = values[:, *entry]
            table = xarray.Dataset({_as_text(k): ("row", x) for k, x in columns.items()})
            table.to_dataframe().to_csv(file, header=first == 0, index=False, na_rep="nan")


def _as_texts(labels: xarray.DataArray) -> np.ndarray:
    return np.array([_as_text(x) for x in labels.values])


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless it has a quote in front."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
