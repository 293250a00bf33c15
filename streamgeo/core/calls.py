"""Checking a call against a signature. The command line needs this before torch is loaded."""

import inspect
from collections.abc import Callable
from typing import Any

from streamgeo.core.errors import InputError
from streamgeo.core.text import suggestion


class _CallError(InputError, TypeError):
    """Arguments that do not fit a function, which Python itself calls a TypeError."""


def check_options(subject: object, function: Callable[..., Any], /, *args: Any, **kw: Any) -> None:
    """Refuse arguments that `function` does not take, naming the options that it does."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kw)
    except TypeError as error:
        parameters = enumerate(signature.parameters.values())
        unfilled = [p for at, p in parameters if at >= len(args) or p.kind >= p.KEYWORD_ONLY]
        known = [p.name for p in unfilled if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        unknown = next((name for name in kw if name not in signature.parameters), None)
        if unknown is None or any(p.kind is p.VAR_KEYWORD for p in unfilled):
            cause = f"{error}."
        else:
            cause = f"got an unexpected keyword argument {unknown!r}.{suggestion(unknown, known)}"
        raise _CallError(
            f"{subject}: {cause} Its options are: {', '.join(known) or 'none'}."
        ) from None
