"""An 8-bit copy of a network, which a CPU runs about twice as fast."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from synpo_ros.networks.model import StoredNetwork


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self._left = [{"input": np.ascontiguousarray(images)}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self._left.pop() if self._left else None


def with_quantised_copy(stored: StoredNetwork, images: np.ndarray) -> StoredNetwork:
    """Each layer's range is what it takes on the NCHW `images`."""
    with TemporaryDirectory() as folder, _scratch_files_in(folder):
        folded, quantised = Path(folder, "folded.onnx"), Path(folder, "quantised.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(folded), 4
        onnxruntime.InferenceSession(stored.onnx, options, ["CPUExecutionProvider"])
        folded.write_bytes(_without_unused_opsets(folded.read_bytes()))
        # The quantiser advises that folding through the root logger, which would then set itself up
        # to print.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            quantization.quantize_static(
                folded,
                quantised,
                _Examples(images),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # with 8-bit weights, sums overflow on a CPU without VNNI
            )
        finally:
            logging.root.removeHandler(silence)
        return replace(stored, quantised=_without_unused_opsets(quantised.read_bytes()))


@contextmanager
def _scratch_files_in(folder: str) -> Iterator[None]:
    """The old ONNX Runtime that Humble's NumPy allows writes them into the working folder."""
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 16):
        yield
        return
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def _without_unused_opsets(graph: bytes) -> bytes:
    """ONNX Runtime lists every operator set that it knows, and an older one refuses the list."""
    model = onnx.load_from_string(graph)
    domains = {node.domain for node in model.graph.node}
    used = [opset for opset in model.opset_import if opset.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(used)
    return model.SerializeToString()
