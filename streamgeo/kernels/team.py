"""The threads that help a caller through a parallel kernel.

numba's own pool is OpenMP's, which cannot be forked, and ends each kernel by waiting for every
thread, even one that another program keeps off its core. Here the caller works through the pieces
itself, helpers take what they get to, and the caller waits only for pieces that were begun.
Helpers never take the GIL, and sleep when there is no work.

Each member starts on its own share of the range, and then helps with the others'. From one kernel
to the next it so reads mostly what its own core's cache holds.

A team is an int64 array. Row 0 is the job, row 1 the caller's semaphore and share, and each later
row is a helper's. A row fills a cache line.
"""

import _thread
import ctypes
import os
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from streamgeo.kernels.compiling import inline, intrinsic, serial

_JOB, _CALLER, _FIRST_HELPER = range(3)
_FUNCTION, _ARGUMENTS, _MEMBERS, _GRAIN, _IS_OPEN, _WORKING, _FAILURES = range(7)
_POSTS, _LOCK, _SPINS, _NEXT, _END = range(5)
# Checks of a semaphore before sleeping, 2 to 5 ns each. The caller waits for at most one piece.
_HELPER_SPINS, _CALLER_SPINS = 50_000, 40_000

_WORD = ir.IntType(64)
_PIECE = ir.FunctionType(_WORD, [_WORD] * 3)

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_external: Any = numba.types.ExternalFunction
_acquire = _external("PyThread_acquire_lock", numba.intc(numba.intp, numba.intc))
_release = _external("PyThread_release_lock", numba.void(numba.intp))

_idle: dict[tuple[int, int], list[Any]] = {}


def idle_teams(threads: int) -> list[Any]:
    """Give the list of unused teams of this size. Pop one to use it, and then put it back."""
    # A forked child has none of its parent's threads.
    return _idle.setdefault((os.getpid(), threads), [])


def start_team(threads: int) -> Any:
    """Start the helpers that make `threads` with a caller. They last as long as the process."""
    team = np.zeros((_FIRST_HELPER + threads - 1, 8), np.int64)
    for member in range(_CALLER, len(team)):
        team[member, _LOCK] = _new_lock()
        team[member, _SPINS] = _CALLER_SPINS if member == _CALLER else _HELPER_SPINS
    _lock_semaphores(team)
    # Here and not on the helpers, which would hold numba's lock across a fork.
    _help.compile((numba.typeof(team), numba.int64))
    for member in range(_FIRST_HELPER, len(team)):
        _thread.start_new_thread(_help, (team, member))
    return team


_piece: Any = None


def on_team(team: Any, count: int, grain: int, args: tuple[Any, ...]) -> None:
    """Run `_piece` over range(count). `jit.parallel` compiles a copy of this for each kernel."""
    function, arguments = _pack(_piece, args)
    _lead(team, function, arguments, count, grain)


@serial
def _lead(team: Any, function: int, arguments: int, count: int, grain: int) -> None:
    job = team[_JOB]
    pieces = -(-count // grain)
    members = min(len(team) - _CALLER, pieces)
    job[_FUNCTION], job[_ARGUMENTS] = function, arguments
    job[_MEMBERS], job[_GRAIN], job[_FAILURES] = members, grain, 0
    for share in range(members):
        team[_CALLER + share, _NEXT] = share * pieces // members * grain
        team[_CALLER + share, _END] = min((share + 1) * pieces // members * grain, count)
    _add(job, _IS_OPEN, 1)
    for member in range(_FIRST_HELPER, _CALLER + members):
        _post(team[member])
    _take_pieces(team, _CALLER)
    _add(job, _IS_OPEN, -1)
    while _add(job, _WORKING, 0):
        _wait(team[_CALLER])
    if job[_FAILURES]:
        raise MemoryError("A kernel could not get the memory that it needs.")


@serial
def _help(team: Any, member: int) -> None:
    job = team[_JOB]
    while True:
        _wait(team[member])
        # Counted in before looking, so that the caller cannot leave while the job is in use.
        _add(job, _WORKING, 1)
        if _add(job, _IS_OPEN, 0):
            _take_pieces(team, member)
        if _add(job, _WORKING, -1) == 1 and not _add(job, _IS_OPEN, 0):
            _post(team[_CALLER])


@inline
def _take_pieces(team: Any, member: int) -> None:
    job = team[_JOB]
    members, grain = job[_MEMBERS], job[_GRAIN]
    for turn in range(members):
        share = team[_CALLER + (member - _CALLER + turn) % members]
        start, end = _add(share, _NEXT, grain), share[_END]
        while start < end:
            if _call(job[_FUNCTION], job[_ARGUMENTS], start, min(start + grain, end)):
                _add(job, _FAILURES, 1)
            start = _add(share, _NEXT, grain)


@serial
def _lock_semaphores(team: Any) -> None:
    for member in range(_CALLER, len(team)):
        _acquire(team[member, _LOCK], 1)


@inline
def _post(semaphore: Any) -> None:
    if _add(semaphore, _POSTS, 1) < 0:
        _release(semaphore[_LOCK])


@inline
def _wait(semaphore: Any) -> None:
    for _ in range(semaphore[_SPINS]):
        if _add(semaphore, _POSTS, 0) > 0:
            break
    if _add(semaphore, _POSTS, -1) <= 0:
        _acquire(semaphore[_LOCK], 1)


@intrinsic
def _add(_: Any, row: Any, column: Any, step: Any) -> Any:
    """Add to `row[column]` atomically, and return what it held."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(row)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(start, [args[1]]), args[2], "seq_cst")

    return numba.int64(row, numba.int64, numba.int64), emit


@intrinsic
def _pack(_: Any, piece: Any, args: Any) -> Any:
    """Give the two addresses with which `_call` runs `piece(start, stop, *args)`.

    They hold until the function that asked for them returns.
    """
    kernel, spread = piece.dispatcher, numba.void(numba.int64, numba.int64, args)

    def run(start: int, stop: int, values: Any) -> None:
        kernel(start, stop, *values)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        with builder.goto_entry_block():
            slot = builder.alloca(given[1].type)
        builder.store(given[1], slot)
        compiled = context.compile_subroutine(builder, run, spread, caching=False)
        entry = ir.Function(builder.module, _PIECE, builder.module.get_unique_name("piece"))
        entry.linkage = "internal"
        inner, (address, start, stop) = ir.IRBuilder(entry.append_basic_block()), entry.args
        values = [start, stop, inner.load(inner.inttoptr(address, slot.type))]
        status, _ = context.call_internal_no_propagate(inner, compiled.fndesc, spread, values)
        inner.ret(inner.zext(status.is_error, _WORD))
        addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (entry, slot)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return numba.types.UniTuple(numba.int64, 2)(piece, args), emit


@intrinsic
def _call(_: Any, function: Any, arguments: Any, start: Any, stop: Any) -> Any:
    """Run a piece from `_pack`, and return 1 if it raised."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], _PIECE.as_pointer()), args[1:])

    return numba.int64(*[numba.int64] * 4), emit
