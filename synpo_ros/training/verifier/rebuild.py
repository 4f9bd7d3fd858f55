"""Trains the verifier from nothing: renders its examples, then learns from them."""

import multiprocessing

import cv2
import numpy as np
from rich.progress import track

from synpo_ros.devices import usable_cores
from synpo_ros.networks.export import store_network
from synpo_ros.networks.model import StoredNetwork
from synpo_ros.training.loop import fit
from synpo_ros.training.verifier.examples import Examples, shape_examples
from synpo_ros.training.verifier.task import VerifierTask

# The examples take about 20 kB each, and there are about 125 of each shape.
_SHAPES, _SAMPLES = range(40, 2000), 2_000_000


def render_examples(shapes: range) -> Examples:
    first = shape_examples(shapes[0])  # before the workers fork, so that they share its kernels
    with multiprocessing.get_context("fork").Pool(usable_cores(), cv2.setNumThreads, (0,)) as pool:
        others = track(pool.imap(shape_examples, shapes[1:]), "Rendering", len(shapes) - 1)
        return Examples(*map(np.concatenate, zip(first, *others, strict=True)))


def train_verifier(shapes: range = _SHAPES, samples: int = _SAMPLES) -> StoredNetwork:
    """Shapes below the usual ones are left for tests."""
    task = VerifierTask(render_examples(shapes), samples)
    fit(task, title="Learning to verify")
    return store_network(task.network, task.batch(0)["patches"][:1].astype(np.float32))
