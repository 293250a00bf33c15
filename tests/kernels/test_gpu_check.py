"""What `device="auto"` chooses, with a mock GPU and small programs in the self-check's place."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import unwrap
from types import SimpleNamespace

import pytest
import torch

from streamgeo.cli.machine import show_doctor
from streamgeo.kernels import dispatch, gpu_check, neighbors, resolve_device

CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
PASS = "write(None, True)"


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """One mock GPU. `check_is` sets the check's code, and `restart` acts as a new process."""
    runs = tmp_path / "runs"
    runs.touch()

    def check_is(code):
        start = (
            f"import json, os, sys, time; open({str(runs)!r}, 'a').write('.')\n"
            "def write(problem, is_lasting):\n"
            "    with open(sys.argv[2], 'w') as file: json.dump(dict(\n"
            "        problem=problem, is_lasting=is_lasting), file)\n"
        )
        monkeypatch.setattr(gpu_check, "_PROGRAM", ("-S", "-c", start + code))

    def restart():
        monkeypatch.setattr(gpu_check, "_verdicts", {})

    card = SimpleNamespace(name="Mock", uuid="1", total_memory=2**33, check_is=check_is)
    card.restart, card.runs = restart, lambda: len(runs.read_text())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    restart()
    return card


def test_without_a_gpu_nothing_is_imported_or_logged(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setitem(sys.modules, gpu_check.__name__, None)
    assert resolve_device("auto") == CPU and not caplog.records


def test_a_pass_is_remembered_for_that_gpu_and_those_versions(gpu, monkeypatch):
    gpu.check_is(PASS)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(resolve_device, ["auto"] * 4)) == {GPU}
    gpu.restart()
    assert resolve_device("auto") == GPU and gpu.runs() == 1
    changes = (gpu, "uuid"), (torch, "__version__"), (torch.version, "cuda")
    for runs, (owner, name) in enumerate(changes, start=2):
        monkeypatch.setattr(owner, name, "2")
        gpu.restart()
        assert resolve_device("auto") == GPU and gpu.runs() == runs


@pytest.mark.parametrize(
    ("code", "cause", "is_kept"),
    [
        ("write('normals differ', True)", "normals differ", True),
        ("write('out of memory', False)", "out of memory", False),
        ("write('obstacles', False); os.abort()", "obstacles; exit status -6", True),
        ("write(None, True); os.abort()", "did not end well", True),
        ("write('obstacles', False); os.kill(os.getpid(), 9)", "exit status -9", False),
        ("import absent_module", "No module named 'absent_module'", False),
        ("pass", "did not start", False),
        ("time.sleep(60)", "did not finish in 1 s", True),
    ],
)
def test_a_failure_means_the_cpu_and_is_logged_once(gpu, monkeypatch, caplog, code, cause, is_kept):
    monkeypatch.setattr(gpu_check, "MAX_SECONDS", 1 if "sleep" in code else 60)
    gpu.check_is(code)
    assert resolve_device("auto") == resolve_device("auto") == CPU
    assert caplog.text.count("Using the CPU") == 1 and cause in caplog.text
    assert resolve_device("cuda") == GPU
    gpu.check_is(PASS)
    gpu.restart()
    assert resolve_device("auto") == (CPU if is_kept else GPU)


def test_a_cuda_that_does_not_start_means_the_cpu(gpu, monkeypatch, caplog):
    def refuse():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")

    monkeypatch.setattr(torch.cuda, "current_device", refuse)
    assert resolve_device("auto") == CPU and "forked" in caplog.text


def test_a_damaged_or_unwritable_cache_only_costs_another_check(gpu, monkeypatch):
    gpu.check_is(PASS)
    resolve_device("auto")
    [kept] = gpu_check.verdict_folder().glob("*.json")
    kept.write_text("[")
    gpu.restart()
    assert resolve_device("auto") == GPU and gpu.runs() == 2
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))
    gpu.restart()
    assert resolve_device("auto") == GPU and gpu.runs() == 3


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU would be real")
def test_the_real_check_finds_that_a_mock_gpu_does_not_work(gpu, caplog):
    assert resolve_device("auto") == CPU and "(primitives: " in caplog.text


def test_doctor_checks_afresh_and_explains(gpu, monkeypatch, capsys):
    monkeypatch.setattr("streamgeo.cli.machine._EXTRAS", {})
    gpu.check_is("write('normals differ', True)")
    show_doctor(as_json=False)
    text = capsys.readouterr().out
    assert "Chains run on cpu" in text and "normals differ" in text and "CUDA build" not in text
    gpu.check_is(PASS)
    show_doctor(as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert facts["device"] == "cuda:0" and facts["gpu_check"]["passed"]
    gpu.restart()
    monkeypatch.setattr(subprocess, "run", None)
    assert resolve_device("auto") == GPU


def test_without_a_c_compiler_the_torch_forms_serve(sdk, monkeypatch, tmp_path):
    sdk("triton")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    plain = dispatch.torch_form(neighbors.search)
    assert unwrap(dispatch.form_for)("cuda", plain) is plain
    assert "C compiler" in dispatch.triton_problem()
    monkeypatch.setenv("CC", sys.executable)
    assert "C compiler" not in (dispatch.triton_problem() or "")
