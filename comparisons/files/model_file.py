"""A `Mixture` in a TOML file."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

import charset_normalizer

from comparisons.wording import near_matches
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError

FORMAT_VERSION = 1
# A larger file is the data, given by mistake, and would be slow to refuse as TOML.
MAX_BYTES = 1_000_000


def read_model_settings(path: Path) -> dict[str, Any]:
    """The file's settings, named as `Mixture` names them.

    They may stand under a [model] or [mixture] heading.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES:,} bytes, which no model file needs. Is it the data file?"
        )
    try:
        content = tomllib.loads(str(charset_normalizer.from_path(path).best() or "\0"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a TOML file: {error}. A line looks like: weights = [0.3, 0.7]"
        ) from None
    entries: list[tuple[str, Any]] = []
    for key, value in content.items():
        is_heading = key.casefold() in ("model", "mixture") and isinstance(value, dict)
        entries += value.items() if is_heading else [(key, value)]
    settings = {key.casefold().replace("-", "_"): value for key, value in entries}
    if len(settings) < len(entries):
        raise InputError(f"{path} gives a setting twice, among {', '.join(key for key, _ in entries)}.")

    version = settings.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version!r}, but this ppl-mixture reads only {FORMAT_VERSION}."
        )
    known = [field.name for field in fields(Mixture)]
    for key in settings:
        if key not in known:
            guesses = " or ".join(near_matches(key, known) or known)
            raise InputError(f"{path} has an unknown setting, {key!r}. Did you mean {guesses}?")
    if not settings:
        raise InputError(f"{path} holds no settings. A line looks like: components = 3")
    return settings
