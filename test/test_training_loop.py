"""Run as a script, this file is one of the processes that torchrun starts."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from synpo_ros.errors import SynpoError
from synpo_ros.training.checkpoint import Checkpoint
from synpo_ros.training.loop import REUSE_STRIDE, fit, warm_then_decay
from synpo_ros.training.muon import muon_optimisers, orthogonalise
from synpo_ros.training.regions.tile_batches import TileBatches
from synpo_ros.training.shared_cache import shared_cache


class EdgeTask:
    """Learn a horizontal difference."""

    def __init__(self, steps=12, fail_at=None):
        torch.manual_seed(0)
        layers = nn.Conv2d(2, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1)
        self.network, self.steps, self.fail_at, self.seen = (
            nn.Sequential(*layers),
            steps,
            fail_at,
            [],
        )

    def batch(self, step):
        if step == self.fail_at:
            raise SynpoError("stopped")
        images = np.random.default_rng(step).normal(size=(4, 2, 8, 8)).astype(np.float32)
        wanted = images[:, :1, 1:-1, 2:] - images[:, 1:, 1:-1, :-2]
        return {"images": images, "wanted": wanted, "step": np.array(step)}

    def loss(self, network, batch):
        self.seen.append(int(batch["step"]))
        return (network(batch["images"]) - batch["wanted"]).square().mean()

    def optimisers(self):
        return muon_optimisers(self.network, 0.05, heads=[self.network[-1]])

    def rate(self, step):
        return warm_then_decay(step, self.steps)

    def weights(self):
        return torch.cat([weight.detach().flatten() for weight in self.network.parameters()])


def test_it_learns_and_reports_progress(capsys):
    losses = fit(EdgeTask(80), "cpu", title="Edges [b]", workers=0)
    assert np.mean(losses[-5:]) < 0.05 * losses[0]
    assert "Edges [b]: 50%, loss" in capsys.readouterr().err


def test_the_result_does_not_depend_on_the_workers():
    alone, helped = EdgeTask(), EdgeTask()
    fit(alone, "cpu", workers=0)
    fit(helped, "cpu", workers=2)
    assert helped.seen == list(range(12))
    torch.testing.assert_close(alone.weights(), helped.weights(), rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("workers", [0, 5, 7, 11])
def test_each_tile_is_rendered_once_with_any_number_of_workers(workers):
    renders = multiprocessing.get_context("fork").Value("i", 0)

    def render(rng):
        with renders.get_lock():
            renders.value += 1

    image = np.zeros((2, 8, 8), np.float32)
    sensor = SimpleNamespace(uses=3, tiles_a_step=1, see=lambda rng, tile: (image, None))
    tiles, task = TileBatches(render, sensor, lambda tile: lambda copies: {}, 0), EdgeTask(36)
    task.batch = lambda step: tiles(step) | EdgeTask.batch(task, step)
    fit(task, "cpu", workers=workers)
    assert renders.value == 36 + 2 * REUSE_STRIDE


def test_a_shared_cache_serves_other_processes_and_only_the_item_asked_for():
    maker = shared_cache(lambda number: (number, os.getpid()), 4, 100)
    worker = multiprocessing.get_context("fork").Process(target=lambda: [*map(maker, range(6))])
    worker.start()
    worker.join()
    assert [maker(number) for number in range(2, 6)] == [(n, worker.pid) for n in range(2, 6)]
    assert maker(0) == (0, os.getpid())


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path):
    checkpoint = Checkpoint(tmp_path / "run", "same", interval=0)
    whole, resumed = EdgeTask(), EdgeTask()
    fit(whole, "cpu", workers=1)
    with pytest.raises(SynpoError, match=r"^stopped$"):
        fit(EdgeTask(fail_at=7), "cpu", checkpoint=checkpoint, workers=1)
    with pytest.raises(SynpoError, match="other settings"):
        fit(EdgeTask(), "cpu", checkpoint=Checkpoint(checkpoint.path, "other"))
    fit(resumed, "cpu", checkpoint=checkpoint, workers=1)
    assert resumed.seen == list(range(7, 12))
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )


def test_optimisers_get_gradients_with_the_strides_of_their_weights():
    """Fused AdamW on CUDA insists on that in torch 2.4."""
    task, matches = EdgeTask(2), []
    head = task.network[-1].weight
    head.register_hook(lambda gradient: gradient.flatten().view(head.shape))  # not channels-last

    def check(optimiser, *_):
        for weight in optimiser.param_groups[0]["params"]:
            tensors = [weight.grad, *(x for x in optimiser.state[weight].values() if x.ndim)]
            matches.extend(tensor.stride() == weight.stride() for tensor in tensors)

    with register_optimizer_step_pre_hook(check):
        fit(task, "cpu", workers=0)
    assert set(matches) == {True}


def test_divergence_is_an_error():
    task = EdgeTask()
    task.network[0].weight.data.fill_(np.nan)
    with pytest.raises(SynpoError, match="diverged"):
        fit(task, "cpu", workers=0)


def test_muon_evens_out_singular_values():
    matrix = torch.randn(40, 12, generator=torch.manual_seed(0)) * torch.logspace(0, -1.5, 12)
    values = torch.linalg.svdvals(orthogonalise(matrix).float())
    assert 0.6 < values.min() < values.max() < 1.4


def test_two_processes_share_the_batches_and_agree(tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run(
        [*command, __file__, tmp_path], env=os.environ | environment, check=True, timeout=300
    )
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in (0, 1))
    assert first["seen"].tolist() == list(range(0, 120, 2))
    assert second["seen"].tolist() == list(range(1, 120, 2))
    np.testing.assert_array_equal(first["weights"], second["weights"])
    assert first["losses"][-1] < 0.1 * first["losses"][0]


if __name__ == "__main__":
    task = EdgeTask(120)
    losses = fit(task, "cpu", checkpoint=Checkpoint(Path(sys.argv[1], "run"), "", interval=0))
    result = Path(sys.argv[1], os.environ["RANK"])
    np.savez(result, weights=task.weights().numpy(), seen=task.seen, losses=losses)
