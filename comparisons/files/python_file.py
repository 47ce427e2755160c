"""Run a user's Python file, and pick names from it."""

import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import ppl_mixture
from ppl_mixture.support.errors import InputError


@dataclass(frozen=True)
class PythonFile:
    """The names that a file defines."""

    path: Path
    names: Mapping[str, Any]

    def pick(self, name: str) -> Any:
        if name not in self.names:
            own = [key for key, value in self.names.items() if _defined_in(value, self.path)]
            hint = f" Its functions are: {', '.join(own)}." if own else ""
            raise InputError(f"{self.path} does not define `{name}`.{hint}")
        return self.names[name]

    def model(self, name: str | None = None) -> Any:
        """The PyMC model or `Mixture` called `name`. By default `model`, or the only one."""
        import pymc as pm

        kinds = pm.Model, ppl_mixture.Mixture
        models = {key: value for key, value in self.names.items() if isinstance(value, kinds)}
        if name is not None or "model" in models:
            value = self.pick(name or "model")
            if not isinstance(value, kinds):
                raise InputError(f"`{name}` in {self.path} is a {type(value).__name__}, not a PyMC model.")
            return value
        if not models:
            raise InputError(
                f"{self.path} defines no PyMC model. Write `with pm.Model() as model:` at its top level, "
                'outside any function or `if __name__ == "__main__":`.'
            )
        if len({id(value) for value in models.values()}) > 1:
            raise InputError(f"{self.path} defines several models ({', '.join(models)}). Call one `model`.")
        return next(iter(models.values()))


def load_python(path: str | Path) -> PythonFile:
    """Run the file as an import would, from its own folder. What it prints goes to standard error."""
    path = Path(path)
    if path.suffix.lower() != ".py":
        raise InputError(f"{path} is not a Python file: its name must end in .py.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    full = path.resolve()
    # Left in place, because the file's functions may import its neighbours when they are called.
    if str(full.parent) not in sys.path:
        sys.path.append(str(full.parent))
    # Registered, as dataclasses and pickle expect, under a name that shadows no real module.
    module = ModuleType(f"user_file_{full.stem}")
    module.__file__ = str(full)
    sys.modules[module.__name__] = module
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with chdir(full.parent), redirect_stdout(sys.stderr):
            exec(compile(full.read_bytes(), str(full), "exec"), vars(module))
    except SystemExit:
        raise InputError(
            f'{path} called exit() while it was loaded. Put that part under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        where = user_traceback(error, starts_at=lambda file: file == str(full))
        raise InputError(f"{path} raised an error while it was loaded:\n{where}") from None
    finally:
        sys.argv = arguments
    return PythonFile(path, vars(module))


def user_traceback(error: BaseException, starts_at: Callable[[str], bool]) -> str:
    """The traceback from the first frame whose file name passes `starts_at`, so without our own frames."""
    frame = error.__traceback__
    while frame is not None and not starts_at(frame.tb_frame.f_code.co_filename):
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame)).rstrip()


def _defined_in(value: object, path: Path) -> bool:
    return getattr(getattr(value, "__code__", None), "co_filename", None) == str(path.resolve())
