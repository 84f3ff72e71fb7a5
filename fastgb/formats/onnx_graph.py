"""Build an ONNX graph from NumPy arrays. The only code that knows the onnx package."""

from typing import Any

import numpy as np

from fastgb.formats.onnx_size import PART_BYTES, bytes_of_integers, bytes_of_texts, refuse_too_large

try:
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    raise ImportError(
        'to_onnx needs the onnx package. In a clone of fastgb, run: pip install ".[onnx]". '
        'Without one: pip install "fastgb-trees[onnx] @ git+<the repository\'s URL>".'
    ) from error

ML = "ai.onnx.ml"
_OPSETS = {"": 21, ML: 5}
_IR_VERSION = 10  # the oldest that has those opsets; onnx's own default is often too new for runtimes


class Graph:
    """Tensors are known by name, and no two share one: a name that is taken gains underscores."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._n_bytes = 0

    def _count(self, n_bytes: int) -> None:
        """Call it for each part, before protobuf is given that part."""
        self._n_bytes += PART_BYTES + n_bytes
        refuse_too_large(self._n_bytes)

    def claim(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, claimed: str, dtype: type, width: int = 1) -> str:
        self._count(bytes_of_texts([claimed]))
        self._inputs.append(_declared(claimed, dtype, width))
        return claimed

    def constant(self, values: Any) -> str:
        name = self.claim(f"constant_{len(self._constants)}")
        array = np.asarray(values)
        self._count(array.nbytes)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def apply(self, operator: str, *inputs: str, domain: str = "", n_outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and name its first output.

        An attribute is an integer, a list of texts, an int64 array for a list of integers, or another for a tensor.
        """
        outputs = [self.claim(f"{operator}_{len(self._nodes)}") for _ in range(n_outputs)]
        self._count(bytes_of_texts([*inputs, *outputs]))
        for value in attributes.values():
            self._count(_bytes_of_attribute(value))
        attributes = {name: _attribute(value) for name, value in attributes.items()}
        self._nodes.append(helper.make_node(operator, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def serialised(self, result: str, name: str, widths: tuple[int, ...], metadata: dict[str, str]) -> bytes:
        """The model whose one output is `result`, under another name."""
        output = _declared(self.claim(name), np.float64, *widths)
        self._count(bytes_of_texts([result, output.name]))
        nodes = [*self._nodes, helper.make_node("Identity", [result], [output.name])]
        self._count(bytes_of_texts([output.name]))
        self._count(bytes_of_texts([*metadata, *metadata.values()]))
        model = helper.make_model(
            helper.make_graph(nodes, "fastgb", self._inputs, [output], self._constants),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="fastgb",
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


def _bytes_of_attribute(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return bytes_of_integers(value) if value.dtype == np.int64 else value.nbytes
    return bytes_of_texts(value) if isinstance(value, list) else 0


def _attribute(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == np.int64 else numpy_helper.from_array(value)
    return value


def _declared(name: str, dtype: type, *widths: int) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *widths])
