"""Chains written as data. Only the operators in `streamgeo.ops` can be named, so none runs code."""

import inspect
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from reactivex import Observable

from streamgeo import ops
from streamgeo.core import disk
from streamgeo.core.calls import check_options
from streamgeo.core.errors import FileError, InputError, SensorError
from streamgeo.core.frame import Frame
from streamgeo.core.text import suggestion
from streamgeo.graph import responses
from streamgeo.io.formats import arrays
from streamgeo.ops.opening import open_stream

MAX_BYTES = 2**20
MAX_STEPS = 100

_FORM = 'Give each operator a [[chain]] table, with operator = "NAME" and its options.'
_NEED_CODE = ("lift", "lift_stateful")


class Chain:
    """Operators by name, itself an operator: `frames.pipe(sg.Chain.load("chain.toml"))`.

    Args:
        steps: For each operator, its name under "operator", and its options.
        folder: Where to look first for the files that options name.
    """

    def __init__(self, steps: Sequence[Mapping[str, Any]], folder: disk.PathLike = ".") -> None:
        if not isinstance(steps, list | tuple) or not all(isinstance(s, Mapping) for s in steps):
            raise InputError(f"The chain is not a list of operators. {_FORM}")
        if len(steps) > MAX_STEPS:
            raise InputError(f"A chain has {MAX_STEPS} operators at most, not {len(steps)}.")
        self.steps = [dict(step) for step in steps]
        self._folder = disk.as_path(folder).absolute()
        self._places = self._folder, Path.cwd()
        self._build()

    @classmethod
    def load(cls, path: disk.PathLike) -> "Chain":
        """Load the chain in a TOML file. Every name and option is checked now."""
        path = disk.as_path(path)
        with disk.reading(path), path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        try:
            if len(data) > MAX_BYTES:
                raise InputError("It is over 1 MB. Put long arrays in .npy files, and name those.")
            document = tomllib.loads(data.decode("utf-8-sig"))
            if document.keys() != {"chain"}:
                found = ", ".join(map(repr, document)) or "nothing"
                raise InputError(f"It holds {found}, and should hold only 'chain'. {_FORM}")
            return cls(document["chain"], path.parent)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except FileError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not TOML in UTF-8: {error}. {_FORM}") from error

    def __call__(self, frames: Observable[Frame]) -> Observable[Frame]:
        return frames.pipe(*self._operators)

    def __repr__(self) -> str:
        return f"Chain({', '.join(step['operator'] for step in self.steps)})"

    def __getstate__(self) -> dict[str, Any]:
        # A batch worker builds the operators again. The files' dates tell one run from another.
        stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in self._files]
        return {**vars(self), "_operators": None, "_stamps": stamps}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build()

    def _build(self) -> None:
        self._operators: list[Any] = []
        self._files: list[Path] = []
        for number, step in enumerate(self.steps, start=1):
            try:
                self._operators.append(self._operator(**step))
            except (FileError, SensorError):
                raise
            except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
                raise InputError(f"step {number}: {error}") from error
            except OSError as error:
                raise FileError(f"step {number}: {error}") from error

    def _operator(self, /, operator: Any = None, **given: Any) -> Any:
        if operator is None:
            raise InputError(f"it names no operator. {_FORM}")
        known = [name for name in dir(ops) if name not in _NEED_CODE]
        factory = getattr(ops, _known("an operator", operator, known))
        values = {name: self._value(name, value) for name, value in given.items()}
        parameters = inspect.signature(factory).parameters.values()
        starred = [values.pop(p.name, ()) for p in parameters if p.kind is p.VAR_POSITIONAL]
        return factory(*(starred[0] if starred else ()), **values)

    def _value(self, name: str, value: Any) -> Any:
        """Convert an option that TOML cannot express, such as a file's array or a filter."""
        if name == "response":
            return _response(value)
        if name == "branches":
            chains = [Chain(branch, self._folder) for branch in value]
            self._files += [file for chain in chains for file in chain._files]
            return chains
        if name == "others":
            return [
                open_stream(source) for source in ([value] if isinstance(value, str) else value)
            ]
        if name == "path" or not isinstance(value, str) or not Path(value).suffix:
            return value
        with disk.reading(value):
            tried = (place / disk.as_path(value) for place in self._places)
            if (file := next((file for file in tried if file.exists()), None)) is None:
                if value.endswith(".npy"):
                    raise disk.missing(value)
                return value
            self._files.append(file)
            is_array = file.suffix == ".npy" and name != "template"
            return np.array(arrays.mapped(file)) if is_array else str(file)


def _response(value: Any) -> Callable[..., Any]:
    if not isinstance(value, Mapping) or len(value) != 1:
        raise InputError(f"response must be one filter, such as {{low_pass = 0.2}}, not {value!r}.")
    filters = {
        name: function
        for name, function in inspect.getmembers(responses, inspect.isfunction)
        if function.__module__ == responses.__name__ and not name.startswith("_")
    }
    [(name, given)] = value.items()
    make = filters[_known("a filter", name, list(filters))]
    args, keywords = ((), given) if isinstance(given, Mapping) else ((given,), {})
    check_options(name, make, *args, **keywords)
    return make(*args, **keywords)


def _known(kind: str, name: Any, known: list[str]) -> str:
    if name not in known:
        hint = suggestion(name, known) or f" There are: {', '.join(known)}."
        raise InputError(f"{name!r} is not {kind}.{hint}")
    return name
