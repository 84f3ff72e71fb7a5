"""Build an ONNX graph from NumPy arrays, for `onnx_file.py`. This is the only code that imports the onnx package.

Protobuf cannot write a message of 2 GB, nor even measure one, so the parts are counted before it is given them.
Each count is exact for the values, and a little generous for what surrounds them.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
MOST_BYTES = 2**31 - 1
PART_BYTES = 64  # more than the tags, lengths, type, shape and short name of any node, attribute, tensor or input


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
        converted = {name: self._attribute(value) for name, value in attributes.items()}
        self._nodes.append(helper.make_node(operator, inputs, outputs, domain=domain, **converted))
        return outputs[0]

    def _attribute(self, value: Attribute) -> Any:
        """Count it, and give it in the form that onnx takes."""
        if isinstance(value, Integers):
            self._count(bytes_of_integers(value.values))
            return value.values.tolist()
        if isinstance(value, np.ndarray):
            self._count(value.nbytes)
            return numpy_helper.from_array(value)
        self._count(bytes_of_texts(value) if isinstance(value, list) else 0)  # PART_BYTES covers one integer
        return value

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


def _declared(name: str, dtype: type, *widths: int) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *widths])


def refuse_too_large(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            "The ONNX graph of this model would be over 2 GB, the most that the format allows, so nothing was written. "
            "Keep the model with save and serve it with Booster.load, or fit a smaller one: lower n_estimators, "
            "n_models, max_depth or max_leaves, or max_combination_size if columns have millions of levels."
        )


def bytes_of_integers(values: np.ndarray) -> int:
    """In a list, each int64 has a tag and then a byte for every seven bits. A negative one has all 64."""
    unsigned = values.view(np.uint64)
    further_bytes = sum(np.count_nonzero(unsigned >= 2**bits) for bits in range(7, 64, 7))
    return 2 * len(values) + int(further_bytes)


def bytes_of_texts(texts: list[Any]) -> int:
    """Each has a tag, its length and its UTF-8."""
    lengths = np.array([len(text.encode() if isinstance(text, str) else text) for text in texts], np.int64)
    return bytes_of_integers(lengths) + int(lengths.sum())
