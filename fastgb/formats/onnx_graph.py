"""Build an ONNX graph from NumPy arrays, for `onnx_file.py`. This is the only code that imports the onnx package."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgb.formats.onnx_size import PART_BYTES, bytes_of_integers, bytes_of_texts, refuse_too_large

try:
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    raise ImportError(
        'to_onnx needs the onnx package. In a clone of fastgb, run: pip install ".[onnx]". '
        'Without one: pip install "fastgb-trees[onnx] @ git+<the repository\'s URL>".'
    ) from error

ML = "ai.onnx.ml"  # the domain of the operators for trees and look-ups
_OPSETS = {"": 21, ML: 5}
_IR_VERSION = 10  # the oldest that has those opsets; onnx's own default is often too new for runtimes


class Integers:
    """An attribute that is a list of integers. A bare array is a tensor."""

    def __init__(self, *parts: ArrayLike) -> None:
        self.values = np.concatenate([np.asarray(part, np.int64) for part in parts])


type Attribute = int | Integers | np.ndarray | list[bytes]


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
        """A name that no other tensor has, as close to this one as can be."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, claimed: str, dtype: type, width: int = 1) -> str:
        """Declare an input of the shape `(rows, width)`, under a name from `claim`."""
        self._count(bytes_of_texts([claimed]))
        self._inputs.append(_declared(claimed, dtype, width))
        return claimed

    def constant(self, values: Any) -> str:
        name = self.claim(f"constant_{len(self._constants)}")
        array = np.asarray(values)
        self._count(array.nbytes)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def apply(self, operator: str, *inputs: str, domain: str = "", n_outputs: int = 1, **attributes: Attribute) -> str:
        """Add a node, and return the name of its first output."""
        outputs = [self.claim(f"{operator}_{len(self._nodes)}") for _ in range(n_outputs)]
        self._count(bytes_of_texts([*inputs, *outputs]))
        for value in attributes.values():
            self._count(_bytes_of_attribute(value))
        converted = {name: _for_onnx(value) for name, value in attributes.items()}
        self._nodes.append(helper.make_node(operator, inputs, outputs, domain=domain, **converted))
        return outputs[0]

    def serialised(self, result: str, name: str, widths: tuple[int, ...], metadata: dict[str, str]) -> bytes:
        """The file's bytes. Its one output is `result`, called `name` and of the shape `(rows, *widths)`."""
        output = _declared(self.claim(name), np.float64, *widths)
        self._count(bytes_of_texts([result, output.name]))
        nodes = [*self._nodes, helper.make_node("Identity", [result], [output.name])]
        self._count(bytes_of_texts([output.name]))
        self._count(bytes_of_texts([*metadata, *metadata.values()]))
        model = helper.make_model(
            helper.make_graph(nodes, "fastgb", self._inputs, [output], self._constants),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="fastgb",
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


def _bytes_of_attribute(value: Attribute) -> int:
    match value:
        case Integers():
            return bytes_of_integers(value.values)
        case np.ndarray():
            return value.nbytes
        case list():
            return bytes_of_texts(value)
    return 0  # PART_BYTES covers one integer


def _for_onnx(value: Attribute) -> Any:
    match value:
        case Integers():
            return value.values.tolist()
        case np.ndarray():
            return numpy_helper.from_array(value)
    return value


def _declared(name: str, dtype: type, *widths: int) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *widths])
