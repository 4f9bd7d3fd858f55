"""An 8-bit copy of a network, which a CPU runs about twice as fast."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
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
    with TemporaryDirectory() as folder:
        folded, quantised = Path(folder, "folded.onnx"), Path(folder, "quantised.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(folded), 4
        onnxruntime.InferenceSession(stored.onnx, options, ["CPUExecutionProvider"])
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
        return replace(stored, quantised=quantised.read_bytes())
