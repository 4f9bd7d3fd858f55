"""The choice between the CPU and CUDA, with stand-ins for the GPU."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scenery import demo_model

from synpo_ros import devices
from synpo_ros.devices import resolve_device
from synpo_ros.errors import SynpoError
from synpo_ros.networks import runtime
from synpo_ros.networks.runtime import make_runner

QUANTISED = demo_model().networks["regions"]
EXACT = replace(QUANTISED, quantised=b"")
BATCH = np.random.default_rng(0).normal(size=(1, 8, 32, 32)).astype(np.float32)


@pytest.fixture
def listed_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.fixture
def working_gpu(listed_gpu, monkeypatch):
    monkeypatch.setattr(devices, "_gpu_fault", lambda index: "")


def fail(*_, **__):
    raise RuntimeError("CUDA error: out of memory")


def put_on_gpu(monkeypatch, run, speed):
    """`run` stands in for the network on a GPU that is `speed` times as fast as the CPU."""
    monkeypatch.setattr(runtime, "torch_runner", lambda *_: run)
    monkeypatch.setattr(runtime, "_seconds", lambda timed, _: 1 / speed if timed is run else 1)


def test_a_gpu_that_cannot_compute_is_passed_over_unless_asked_for(listed_gpu, monkeypatch, caplog):
    monkeypatch.setattr(torch, "ones", fail)
    assert resolve_device("auto") == "cpu"
    assert "out of memory" in caplog.text
    with pytest.raises(SynpoError, match=r"cuda:0.*out of memory"):
        resolve_device("cuda")


def test_a_torch_that_cannot_be_imported_means_the_cpu(listed_gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert resolve_device("auto") == "cpu"


def test_a_working_gpu_is_taken_and_a_missing_one_is_named(working_gpu):
    assert resolve_device("auto") == "cuda:0"
    with pytest.raises(SynpoError, match=r"cuda:9.*finds 1"):
        resolve_device("cuda:9")


def test_without_onnx_auto_runs_and_cuda_says_what_to_install(working_gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for stored in QUANTISED, EXACT:
        assert np.array_equal(make_runner(stored)(BATCH), make_runner(stored, "cpu")(BATCH))
    with pytest.raises(SynpoError, match=r"needs onnx.*\[train\]"):
        make_runner(EXACT, "cuda")


@pytest.mark.parametrize(
    ("stored", "speed", "error", "is_taken"),
    [
        (EXACT, 5, 1e-4, True),
        (EXACT, 0.5, 1e-4, False),
        (EXACT, 5, 1.0, False),
        (EXACT, 5, np.nan, False),
        (QUANTISED, 5, 1e-4, False),
    ],
)
def test_auto_takes_cuda_only_where_it_agrees_and_is_faster(
    working_gpu, monkeypatch, stored, speed, error, is_taken
):
    on_cpu = make_runner(stored, "cpu")(BATCH)
    put_on_gpu(monkeypatch, lambda batch: on_cpu + error, speed)
    run = make_runner(stored)
    for _ in range(2):
        assert np.array_equal(run(BATCH), on_cpu + error if is_taken else on_cpu)


def test_a_gpu_that_fails_later_costs_no_frame(working_gpu, monkeypatch, caplog):
    on_cpu = make_runner(EXACT, "cpu")
    put_on_gpu(monkeypatch, lambda batch: on_cpu(batch) if len(batch) == 1 else fail(), 5)
    run, larger = make_runner(EXACT), BATCH.repeat(2, 0)
    for batch in BATCH, larger, larger:
        assert np.array_equal(run(batch), on_cpu(batch))
    assert caplog.text.count("out of memory") == 1
