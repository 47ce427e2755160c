"""Draws that were saved as arrays: netCDF and NumPy's .npz."""

import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

from comparisons.draws.chains import Arrays, Chains, refuse_swapped_axes, set_aside
from comparisons.files.netcdf import load_draws
from comparisons.files.text import MAX_FILE_BYTES
from ppl_mixture.spec.errors import InputError


def from_netcdf(path: Path) -> Chains:
    tree = load_draws(path)
    variables = tree["posterior"].to_dataset().data_vars
    arrays = {
        str(name): values.transpose("chain", "draw", ...).to_numpy()
        for name, values in variables.items()
        if {"chain", "draw"} <= set(values.dims) and values.size and values.dtype.kind in "biuf"
    }
    if not arrays:
        raise InputError(f"{path} holds no numbers with the dimensions chain and draw.")
    others = [str(name) for name in variables if name not in arrays]
    return Chains(path.stem, (path,), arrays, set_aside(path, others, "not numbers by chain and draw"), tree)


def from_npz(path: Path) -> Chains:
    """Arrays shaped (chain, draw, ...), or (draw, ...) if one of them has only that axis."""
    saved = _load_npz(path)
    arrays = {name: a for name, a in saved.items() if a.ndim and a.size and a.dtype.kind in "biuf"}
    if not arrays:
        raise InputError(f"{path} holds no arrays of numbers. Save them as np.savez(path, mu=mu, ...).")
    length = len(max(arrays.values(), key=lambda array: array.size))
    # A vector with an entry per chain, such as an acceptance rate, is no chain itself.
    is_one_chain = any(a.shape == (length,) for a in arrays.values()) and all(
        a.ndim == 1 or len(a) > a.shape[1] for a in arrays.values()
    )
    if is_one_chain:
        kept = {name: a[np.newaxis] for name, a in arrays.items() if a.ndim > 1 or len(a) == length}
    else:
        kept = {name: a for name, a in arrays.items() if a.ndim > 1}
    if len(Counter(array.shape[:2] for array in kept.values())) > 1:
        shapes = ", ".join(f"{name} {arrays[name].shape}" for name in kept)
        raise InputError(
            f"In {path}, the arrays must all be shaped (chain, draw, ...), but they are {shapes}."
        )
    others = [name for name in saved if name not in kept]
    chains = Chains(path.stem, (path,), kept, set_aside(path, others, "not shaped like the draws"))
    refuse_swapped_axes(chains, chains_per_draw=1)
    return chains


def _load_npz(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_FILE_BYTES:
            with np.load(path, allow_pickle=False) as saved:
                return {name: np.asarray(saved[name]) for name in saved.files}
    except Exception as error:  # Damage surfaces as a dozen types, from zipfile, zlib and NumPy's parser.
        if "allow_pickle" not in str(error):
            raise InputError(f"{path} is not an .npz file, or is damaged: {error}") from error
        raise InputError(
            f"{path} holds something other than arrays of numbers. Python objects are never loaded, since "
            "they can run code. Chains of unequal length become such objects: were rejections dropped?"
        ) from error
    raise InputError(f"{path} unpacks to {size / 1e9:.1f} GB; the limit is {MAX_FILE_BYTES / 1e9:g} GB.")
