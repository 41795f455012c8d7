"""Posteriors as xarray objects, and fits as NetCDF files in ArviZ's layout."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats
from hortega.core.errors import HortegaError, InputError
from hortega.core.names import unused_name
from hortega.core.storage import PathLike, write_bytes
from hortega.data.observations import Observations
from hortega.likelihood.assumptions.guesses import Guess
from hortega.likelihood.preparation import prepare
from hortega.likelihood.problem import Problem
from hortega.likelihood.space import Space
from hortega.model.parser import parse_model

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 2  # 1 had fewer statements in its model text, and no design, guesses or depth
MOST_POINTWISE = 10_000_000  # numbers; a larger log-likelihood is left to be recomputed
MOST_BYTES = 8e9
# Only for gzip's checksum, so that lost blocks are not read as zeros. Zeros pass HDF5's own.
_CHECKED = {"compression": "gzip", "compression_opts": 0}


def as_dataset(space: Space, draws: Floats) -> xr.Dataset:
    """Draws (chain, draw, parameter) by name, with a further dimension for groups."""
    import xarray as xr

    coordinates: dict[str, Any] = {
        "chain": np.arange(draws.shape[0]),
        "draw": np.arange(draws.shape[1]),
    }
    variables: dict[str, Any] = {}

    def unused(name: str) -> str:
        return unused_name(name, variables | coordinates)

    for index, name in enumerate(space.names[: space.shared]):
        variables[unused(name)] = (("chain", "draw"), draws[..., index])
    dimensions: dict[str, str] = {}
    for effect in space.effects:
        dimension = dimensions.setdefault(effect.label, unused(effect.label))
        coordinates[dimension] = list(effect.groups)
        variables[unused(effect.name)] = (("chain", "draw", dimension), draws[..., effect.columns])
    return xr.Dataset(variables, coordinates)


def write(
    path: PathLike, problem: Problem, draws: Floats, record: Mapping[str, Any], *, overwrite: bool
) -> None:
    """Write the draws with all that is needed to set the problem up again."""
    import xarray as xr

    from hortega import __version__

    table, posterior = problem.data.table, as_dataset(problem.space, draws)
    rows = {"row": np.arange(len(table))}
    given = problem.given.table
    data = xr.Dataset({"source_row": ("given", given.index), "used": ("given", problem.used)})
    for index, name in enumerate(given):
        data[f"column_{index}"] = ("given", given[name].to_numpy(), {"long_name": name})
    stored = {name: _storable(str(name)) for name in posterior.variables}
    groups = {
        "posterior": posterior.rename({k: v for k, v in stored.items() if k != v}),
        "observed_data": xr.Dataset({"value": ("row", table["value"].to_numpy())}, rows),
        "constant_data": data,
    }
    if draws.shape[0] * draws.shape[1] * len(table) <= MOST_POINTWISE:
        pointwise = problem.pointwise(draws.reshape(-1, draws.shape[2]))
        groups["log_likelihood"] = xr.Dataset(
            {"value": (("chain", "draw", "row"), pointwise.reshape(*draws.shape[:2], -1))},
            {"chain": posterior["chain"], "draw": posterior["draw"], **rows},
        )
    about = {
        "model_name": problem.model.name,
        "data_name": problem.data.name,
        "index_name": given.index.name,
        "units": problem.data.units,
        "origin": problem.given.origin,
        "headers": problem.given.headers,
        "assumed": problem.assumed,
        "remarks": problem.remarks,
        "guesses": problem.guesses,
        "rtol": problem.rtol,
        "is_deep": problem.accuracy.is_deep,
        "as_given": problem.as_given,
        "design": problem.design,
        "parameters": problem.space.names,
        "variables": [stored[name] for name in posterior.data_vars],
    }
    attributes = {
        "hortega_format": FORMAT,
        "hortega_version": __version__,
        "model": str(problem.model),
        "original_model": str(problem.original),
        "problem": json.dumps(about),
        "fit": json.dumps(record, default=_plain),
    }
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
    encoding = {
        f"/{group}": {name: _CHECKED for name, x in groups[group].items() if x.dtype.kind in "fib"}
        for group in ("posterior", "constant_data")
    }
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf", encoding=encoding)
    write_bytes(path, content.getbuffer(), overwrite=overwrite)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever a damaged or foreign file causes into an error that names the file."""
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        yield
    except HortegaError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is not a saved fit, or it is damaged.") from error


def read(path: PathLike) -> tuple[Problem, Floats, dict[str, Any]]:
    """What `write` was given."""
    import h5py
    import xarray as xr

    # h5netcdf cannot close a file whose attributes are damaged, so h5py reads those first.
    with h5py.File(path) as file:
        attributes = dict(file.attrs)
    if "hortega_format" not in attributes:
        raise InputError(f"{path} is a NetCDF file, but not a fit that Hortega saved.")
    if (version := np.ravel(attributes["hortega_format"])[0]) not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {version}, and this version of Hortega reads up to {FORMAT}. "
            "Upgrade Hortega."
        )
    with xr.open_datatree(Path(path).resolve(), engine="h5netcdf", phony_dims="sort") as tree:
        if tree.nbytes > MOST_BYTES:
            raise InputError(f"{path} holds more than the limit of {MOST_BYTES / 1e9:g} GB.")
        about = json.loads(attributes["problem"])
        parts = [np.atleast_3d(tree["posterior"][name].to_numpy()) for name in about["variables"]]
        stored = tree["constant_data"].to_dataset().load()
    columns = (stored[f"column_{index}"] for index in range(len(stored) - 2))
    table = pd.DataFrame(
        {column.attrs["long_name"]: column.to_numpy() for column in columns},
        index=pd.Index(stored["source_row"].to_numpy(), name=about["index_name"]),
    )
    used = stored["used"].to_numpy()
    known = {key: about.get(key) for key in ("origin", "headers")}
    given = Observations(table, about["units"], name=about["data_name"], **known)
    model, original = (
        replace(parse_model(attributes[key], name=str(path)), name=about["model_name"])
        for key in ("model", "original_model")
    )
    problem = prepare(model, given.subset(used), rtol=about["rtol"], as_given=True)
    problem = replace(
        problem,
        accuracy=problem.accuracy._replace(is_deep=about.get("is_deep", False)),
        guesses=tuple(Guess(*parts) for parts in about.get("guesses", ())),
        given=given,
        used=used,
        original=original,
        as_given=about["as_given"],
        design=about.get("design", False),
        assumed=tuple(about["assumed"]),
        remarks=tuple(about["remarks"]),
    )
    positions = {name: column for column, name in enumerate(about["parameters"])}
    draws = np.concatenate(parts, axis=2)[..., [positions[name] for name in problem.space.names]]
    return problem, draws, json.loads(attributes["fit"])


def _storable(name: str) -> str:
    """A name that HDF5 does not take for a path."""
    return re.sub(r"[/%]|^\.", lambda found: f"%{ord(found[0]):02X}", name)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
