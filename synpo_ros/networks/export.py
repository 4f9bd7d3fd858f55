"""Between torch modules and their stored form."""

import copy
import importlib
import io
import re
import warnings

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from torch import nn

from synpo_ros.errors import SynpoError
from synpo_ros.networks.model import StoredNetwork

_PACKAGE = "synpo_ros.networks."
_STORED = "stored:"  # marks the initialisers that hold the module's state


def store_network(module: nn.Module, example_input: torch.Tensor | np.ndarray) -> StoredNetwork:
    """Export a module that, in eval mode, maps one NCHW tensor to one tensor.

    The batch size, height and width stay free. Kernels are rounded to float16 and stored once, so
    torch and ONNX Runtime compute with the same numbers. A class that takes arguments keeps them
    in a `config` dictionary.
    """
    module = copy.deepcopy(module).cpu().float().eval()
    exported = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a tenth of the time and no more packages.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (torch.as_tensor(example_input).cpu().float(),),
            exported,  # type: ignore[arg-type]
            export_params=False,  # the state becomes named inputs, filled in below
            do_constant_folding=False,
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {0: "batch", 2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(exported.getvalue())
    _embed_state(model.graph, module)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    architecture = f"{type(module).__module__.removeprefix(_PACKAGE)}.{type(module).__name__}"
    config = dict(getattr(module, "config", {}))
    return StoredNetwork(architecture, config, model.SerializeToString())


def _embed_state(graph: onnx.GraphProto, module: nn.Module) -> None:
    used = {value.name: value.type.tensor_type.elem_type for value in graph.input[1:]}
    del graph.input[1:]
    for name, tensor in module.state_dict().items():
        array = tensor.numpy()
        # Vectors are few, and a batch normalisation's variance needs float32's range.
        if tensor.is_floating_point() and array.ndim > 1:
            array = array.astype(np.float16)
        if not np.isfinite(array).all():
            raise SynpoError(f"training diverged: {name} is not finite. Try another --seed")
        graph.initializer.append(numpy_helper.from_array(array, _STORED + name))
        if name in used:
            graph.node.insert(0, helper.make_node("Cast", [_STORED + name], [name], to=used[name]))


def restore_module(stored: StoredNetwork) -> nn.Module:
    """The torch module again, on the CPU and in eval mode, to run on CUDA or to train further."""
    try:
        state = {
            tensor.name.removeprefix(_STORED): torch.tensor(numpy_helper.to_array(tensor))
            for tensor in onnx.load_from_string(stored.onnx).graph.initializer
            if tensor.name.startswith(_STORED) and not tensor.external_data
        }
        architecture = _find_class(stored.architecture)
        with torch.device("meta"):  # compare shapes before a false config can take memory
            expected = architecture(**stored.config).state_dict()
        if {n: t.shape for n, t in expected.items()} != {n: t.shape for n, t in state.items()}:
            raise ValueError("other layers")
    except (DecodeError, ImportError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise SynpoError(
            f"the model's network {stored.architecture!r} is not one that this version builds: "
            "train the model again"
        ) from error
    module = architecture(**stored.config)
    module.load_state_dict(state)
    return module.eval()


def _find_class(architecture: str) -> type[nn.Module]:
    """Only this package's own networks can be named by a file."""
    if match := re.fullmatch(r"([a-z]\w*)\.(\w+)", architecture):
        found = getattr(importlib.import_module(_PACKAGE + match[1]), match[2])
        if issubclass(found, nn.Module) and found.__module__ == _PACKAGE + match[1]:
            return found
    raise ValueError(architecture)
