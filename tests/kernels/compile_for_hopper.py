"""Compile every launch of the Triton forms for sm_90, with no card. Run as a script.

Prints each kernel that was compiled, then "again" and those that other sizes compiled anew.
"""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from streamgeo.cli import self_check
from streamgeo.kernels import dispatch, pointwise
from tests.kernels.launches import LAUNCHES


class Hopper:
    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, _):
        return 0


def main():
    compiled, launch, form_for = set(), JITFunction.run, dispatch.form_for

    def compile_only(kernel, *args, grid, warmup, **options):
        binary = launch(kernel, *args, grid=grid, warmup=True, **options)
        assert binary.asm["cubin"]
        if binary.hash not in compiled:
            compiled.add(binary.hash)
            print(kernel.fn.__module__.rpartition(".")[2], kernel.fn.__name__, flush=True)

    def both_forms(_, torch_form):
        def run(*args, **options):
            form_for("cuda", torch_form)(*args, **options)
            return form_for("cpu", torch_form)(*args, **options)

        return run

    def formulas_in_both_forms(_, torch_form):
        choose = both_forms if torch_form.__module__ == pointwise.__name__ else form_for
        return choose("cpu", torch_form)

    triton.runtime.driver.set_active(Hopper())
    JITFunction.run = compile_only
    # Nothing is launched, so no C compiler is needed.
    dispatch.triton_problem = lambda: None
    # Results that were never computed must still be valid indices.
    torch.Tensor.new_empty = torch.Tensor.new_zeros
    # Triton takes less of Python than numba and torch do, so each chain's formulas are tried too.
    dispatch.form_for = formulas_in_both_forms
    for name in self_check.CHAINS:
        self_check.run_chain(name, torch.device("cpu"))
    dispatch.form_for = both_forms
    for count in (100, 256):
        for run in LAUNCHES.values():
            run(count)
        print("again" if count == 100 else "done")


if __name__ == "__main__":
    main()
