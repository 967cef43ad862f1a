"""Turns a BERT sentence encoder's published weights into an int8 ONNX graph, without PyTorch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = dict[str, NDArray[Any]]

_FUSED = "com.microsoft"
_WEIGHT_RANGE = 63  # Seven bits: with eight, the sums overflow on processors that lack VNNI.


def token_table(weights: Weights) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Each token's vector in eight bits, and its scale. They stay outside the graph, which then loads faster."""
    table = weights["embeddings.word_embeddings.weight"].astype(np.float32)
    scales = np.maximum(np.abs(table).max(axis=1), 1e-9) / 127
    return np.rint(table / scales[:, None]).astype(np.int8), scales


def build_graph(config: dict[str, Any], weights: Weights) -> bytes:
    """A graph from one text's token vectors, shaped (1, tokens, width), to their states in the last layer."""
    graph = _Graph(weights, config["layer_norm_eps"])
    places = weights["embeddings.position_embeddings.weight"] + weights["embeddings.token_type_embeddings.weight"][0]
    length = graph.node("Shape", "tokens", start=1, end=2)
    used = graph.node("Slice", graph.constant(places[None].astype(np.float32)), graph.constant(np.array([0])), length,
                      graph.constant(np.array([1])))  # fmt: skip
    state = graph.add_and_normalize("tokens", used, "embeddings.LayerNorm")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        attended = graph.attend(state, f"{layer}.attention.self", config["num_attention_heads"])
        attended = graph.dense(attended, f"{layer}.attention.output.dense")
        state = graph.add_and_normalize(attended, state, f"{layer}.attention.output.LayerNorm")
        inner = graph.node("Gelu", graph.dense(state, f"{layer}.intermediate.dense"), domain=_FUSED)
        state = graph.add_and_normalize(graph.dense(inner, f"{layer}.output.dense"), state, f"{layer}.output.LayerNorm")
    shape: list[int | str] = [1, "length", config["hidden_size"]]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in ("tokens", state)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", ends[0], ends[1], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )
    return bytes(model.SerializeToString())


class _Graph:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self, weights: Weights, epsilon: float) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self._weights, self._epsilon = weights, epsilon

    def constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name := f"n{len(self.nodes)}"], **attributes))
        return name

    def dense(self, state: str, name: str) -> str:
        matrix, scales, bias = self._quantized(name)
        return self.node("DynamicQuantizeMatMul", state, matrix, scales, "", bias, domain=_FUSED)

    def attend(self, state: str, name: str, heads: int) -> str:
        parts = [self.dense(state, f"{name}.{part}") for part in ("query", "key", "value")]
        return self.node("MultiHeadAttention", *parts, num_heads=heads, domain=_FUSED)

    def add_and_normalize(self, state: str, skipped: str, name: str) -> str:
        gain, bias = (self.constant(self._floats(f"{name}.{part}")) for part in ("weight", "bias"))
        return self.node("LayerNormalization", self.node("Add", state, skipped), gain, bias, epsilon=self._epsilon)

    def _quantized(self, name: str) -> tuple[str, str, str]:
        matrix = self._floats(f"{name}.weight").T
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / _WEIGHT_RANGE
        rounded = np.rint(matrix / scales).astype(np.int8)
        return self.constant(rounded), self.constant(scales), self.constant(self._floats(f"{name}.bias"))

    def _floats(self, name: str) -> NDArray[np.float32]:
        return self._weights[name].astype(np.float32)
