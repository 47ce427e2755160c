"""Runs in netCDF, the format of ArviZ."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import xarray as xr

from comparisons.files.writing import AnyPath, atomic_write
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.trees import record_of


def save_draws(tree: xr.DataTree, path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> None:
    """Save a run as netCDF, with the model, seed and versions that it records.

    Parameters
    ----------
    tree : xarray.DataTree
        The run.
    path : str or Path
        The file. An earlier one is replaced only once the new one is whole.
    inputs : iterable of paths
        Files that must not be replaced.

    Returns
    -------
    None

    Examples
    --------
    >>> from pathlib import Path
    >>> from comparisons import save_draws
    >>> from handwritten import bivariate_gibbs
    >>> save_draws(bivariate_gibbs(0.5, draws=100, seed=1), "run.nc")
    >>> Path("run.nc").exists()
    True
    """
    with atomic_write(path, inputs) as temporary:
        try:
            # Through memory: HDF5 crashes the process if the disk fills under it. So can Python 3.12,
            # if a traceback keeps a view of that memory: hence the copy.
            temporary.write_bytes(bytes(tree.to_netcdf(engine="h5netcdf")))
        except (TypeError, ValueError) as error:
            raise InputError(f"These draws cannot be saved as netCDF: {error}") from error


def load_draws(path: AnyPath) -> xr.DataTree:
    """Read a run that this package, or ArviZ 0.x or 1.x, saved as netCDF.

    Parameters
    ----------
    path : str or Path
        The file, which is not kept open.

    Returns
    -------
    xarray.DataTree
        The run, with all its groups and its record.

    Examples
    --------
    >>> from comparisons import load_draws, save_draws
    >>> from handwritten import bivariate_gibbs
    >>> save_draws(bivariate_gibbs(0.5, draws=100, chains=4, seed=1), "run.nc")
    >>> load_draws("run.nc")["posterior"]["x"].shape
    (4, 100)
    """
    _refuse_if_fatal_to_read(path)
    try:
        tree = xr.load_datatree(path, engine="h5netcdf", decode_timedelta=False, phony_dims="access")
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}.") from error
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a netCDF-4 file of draws, or is damaged: {error}") from error
    if "posterior" not in tree.children:
        if not {"chain", "draw"} <= set(tree.dims):
            groups = ", ".join(tree.children) or "none"
            raise InputError(f"{path} has no group named posterior. Its groups: {groups}.")
        # The posterior was saved alone.
        tree = xr.DataTree.from_dict({"posterior": tree.to_dataset()})
    try:
        record_of(tree)  # Refuses a format newer than ours.
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"In {path}, the record of how the run was made is damaged: {error}") from error
    return tree


def _refuse_if_fatal_to_read(path: AnyPath) -> None:
    """Damage can make HDF5 crash, or spin where Ctrl-C is not heard. So another process tries first."""
    script, file = Path(__file__).with_name("hdf5_trial.py"), Path(path).expanduser()
    if subprocess.run([sys.executable, "-P", script, file], capture_output=True).returncode < 0:
        raise InputError(f"{path} is damaged: the HDF5 library crashes on it, or never finishes reading it.")
