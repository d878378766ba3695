"""Turns a BERT model's safetensors into a folder with ONNX weights, for hubs and mirrors that serve no ONNX file."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from filelock import FileLock
from huggingface_hub import snapshot_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from mcp_memory import Settings

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
DESCRIPTIONS = ["config*.json", "tokenizer*.json", "special_tokens_map.json", "1_Pooling/config.json"]


def converted(repository):
    """The folder, which is made once and kept beside the downloaded models."""
    folder = Settings().model_cache / "converted" / repository.rpartition("/")[2]
    weights = folder / "onnx" / "model.onnx"
    weights.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not weights.exists():
            source = Path(snapshot_download(repository, allow_patterns=[*DESCRIPTIONS, "model.safetensors"]))
            shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True)
            bert = Bert(json.loads((source / "config.json").read_bytes()), load_file(source / "model.safetensors"))
            onnx.save(bert.model(), staged := weights.with_suffix(".part"))
            staged.replace(weights)
    return folder


class Bert:
    def __init__(self, config, weights):
        self.config = config
        self.weights = {name.removeprefix("bert."): array for name, array in weights.items()}
        self.nodes, self.constants = [], []

    def model(self):
        """Gives each token's vector or, if the weights have a classifier, its score."""
        unseen = self.node("Cast", self.node("Equal", "attention_mask", np.int64(0)), to=TensorProto.FLOAT)
        bias = self.node("Unsqueeze", self.node("Mul", unseen, np.float32(-1e4)), np.int64([1, 2]))
        state = self.embeddings()
        for number in range(self.config["num_hidden_layers"]):
            state = self.layer(state, bias, f"encoder.layer.{number}")
        if "classifier.weight" in self.weights:
            first = self.node("Gather", state, np.int64(0), axis=1)
            state = self.linear(self.node("Tanh", self.linear(first, "pooler.dense")), "classifier")
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in INPUTS]
        output = helper.make_tensor_value_info(state, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "bert", inputs, [output], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def embeddings(self):
        length = self.node("Gather", self.node("Shape", "input_ids"), np.int64(1))
        places = self.node("Range", np.int64(0), length, np.int64(1))
        word, kind, place = (
            self.node("Gather", self.weights[f"embeddings.{table}_embeddings.weight"], ids)
            for table, ids in (("word", "input_ids"), ("token_type", "token_type_ids"), ("position", places))
        )
        return self.normalised_sum(self.node("Add", word, kind), place, "embeddings")

    def layer(self, state, bias, name):
        heads = self.config["num_attention_heads"]
        query, key, value = (
            self.node("Reshape", self.linear(state, f"{name}.attention.self.{part}"), np.int64([0, 0, heads, -1]))
            for part in ("query", "key", "value")
        )
        query, value = (self.node("Transpose", each, perm=[0, 2, 1, 3]) for each in (query, value))
        affinity = self.node("MatMul", query, self.node("Transpose", key, perm=[0, 2, 3, 1]))
        affinity = self.node("Div", affinity, np.float32(np.sqrt(self.config["hidden_size"] / heads)))
        gathered = self.node("MatMul", self.node("Softmax", self.node("Add", affinity, bias)), value)
        joined = self.node("Reshape", self.node("Transpose", gathered, perm=[0, 2, 1, 3]), np.int64([0, 0, -1]))
        attended = self.linear(joined, f"{name}.attention.output.dense")
        state = self.normalised_sum(state, attended, f"{name}.attention.output")
        widened = self.node("Gelu", self.linear(state, f"{name}.intermediate.dense"))
        return self.normalised_sum(state, self.linear(widened, f"{name}.output.dense"), f"{name}.output")

    def linear(self, state, name):
        return self.node(
            "Add", self.node("MatMul", state, self.weights[f"{name}.weight"].T), self.weights[f"{name}.bias"]
        )

    def normalised_sum(self, one, other, name):
        learnt = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        total = self.node("Add", one, other)
        return self.node("LayerNormalization", total, *learnt, epsilon=self.config["layer_norm_eps"])

    def node(self, operator, *operands, **attributes):
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [*map(self.named, operands)], [name], **attributes))
        return name

    def named(self, operand):
        if isinstance(operand, str):
            return operand
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"constant_{len(self.constants)}"))
        return self.constants[-1].name
