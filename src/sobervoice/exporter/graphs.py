"""Builds an export's ONNX graphs from those that the Python pipeline runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from onnx import TensorProto

from sobervoice.audio import analysis, artifacts, quality
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.detection.backends.protocol import Backend
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.errors import SobervoiceError
from sobervoice.exporter.composition import GraphComposer
from sobervoice.features import front_end
from sobervoice.features.analysis_features import AnalysisFeatures
from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.features.encoder import Encoder
from sobervoice.features.markers import MIN_VOICING_PER_S
from sobervoice.models.finetuned import FinetunedModel
from sobervoice.models.linear import LinearModel
from sobervoice.models.network import NetworkModel

MODEL_FILE, MEASURES_FILE = "model.onnx", "measures.onnx"

# These output names belong to the export format.
_SCALAR_OUTPUTS = (
    *("speech_s", "speech_logit", "snr_db", "c50_db", "bandwidth_hz", "rumble_db", "clipped_share"),
    *("pitch_hz", "syllables_per_s", "tempo", "first", "last", "dropouts_per_s", "echo_gain"),
)
_CORRECTED_OUTPUTS = {"speech_s": "true_speech_s", "bandwidth_hz": "true_bandwidth_hz", "pitch_hz": "f0_hz"}
_VECTOR_OUTPUT_LENGTHS = {"nuclei": "frames"}

type ValueNames = dict[str, str]  # Maps an output's name to the name of its value in the composed graph.


@dataclass(frozen=True)
class ModelInput:
    """An input of model.onnx: its `description` for preprocessing.json, and how to `compute` it for a segment."""

    description: Mapping[str, Any]
    compute: Callable[[CachedAudio], Samples]


@dataclass
class _SegmentGraph:
    """A graph that processes one segment. Each subgraph is added on first use."""

    builder: GraphComposer = field(default_factory=GraphComposer)
    inputs: dict[str, ModelInput] = field(default_factory=dict)

    def add_input(
        self, name: str, size: int | str, compute: Callable[[CachedAudio], Samples], **description: Any
    ) -> str:
        self.inputs[name] = ModelInput({"shape": [1, size], **description}, compute)
        return self.builder.add_input(name, [1, size])

    def add_feature_input(self, name: str, feature_set: FeatureSet) -> str:
        def compute_features(audio: CachedAudio) -> Samples:
            return audio.get_features(feature_set)

        command = f"sobervoice features --set {name}"
        return self.add_input(name, len(feature_set.names), compute_features, command=command, names=feature_set.names)

    @cached_property
    def waveform(self) -> str:
        """The input waveform, zero-padded to the minimum length that the subgraphs accept."""

        def get_samples(audio: CachedAudio) -> Samples:
            return audio.samples

        add_node = self.builder
        self.add_input("waveform", "samples", get_samples, rate_hz=RATE_HZ)
        return add_node("Pad", "waveform", add_node("Concat", [0, 0, 0], self._padding_length, axis=0))

    @cached_property
    def _padding_length(self) -> str:
        add_node, min_length = self.builder, round(analysis.MIN_DURATION_S * RATE_HZ)
        return add_node("Max", add_node("Sub", [min_length], add_node("Shape", "waveform", start=1)), [0])

    @cached_property
    def analysis_outputs(self) -> ValueNames:
        return self.builder.inline_model(analysis.GRAPH_PATH.read_bytes(), waveform=self.waveform)

    @cached_property
    def front_end_output(self) -> str:
        span = {name: self.analysis_outputs[name] for name in ("first", "last")}
        return self.builder.inline_model(front_end.GRAPH_PATH.read_bytes(), waveform=self.waveform, **span)["voice"]

    def add_measurements(self, outputs: ValueNames) -> ValueNames:
        """Return `outputs` and the measurements. All are 0 without speech, and so is a pitch that is not measurable."""
        add_node = self.builder
        values = self.analysis_outputs | self.builder.inline_model(
            quality.GRAPH_PATH.read_bytes(), waveform=self.waveform
        )
        corrected_inputs = {name: values[name] for name in artifacts.CORRECTED_INPUTS}
        values |= self.builder.inline_model(
            artifacts.GRAPH_PATH.read_bytes(), waveform=self.waveform, **corrected_inputs
        )
        values |= {name: values[corrected_name] for name, corrected_name in _CORRECTED_OUTPUTS.items()}
        is_voiced = add_node("GreaterOrEqual", values["voicing_per_s"], MIN_VOICING_PER_S)
        values["pitch_hz"] = add_node("Where", is_voiced, values["pitch_hz"], 0.0)
        has_signal = add_node("Greater", add_node("ReduceMax", add_node("Abs", self.waveform), keepdims=0), 0.0)
        is_measurable = add_node("And", has_signal, add_node("Equal", self._padding_length, 0))
        has_speech = add_node("And", is_measurable, add_node("Greater", values["speech_s"], 0.0))
        names = (*_SCALAR_OUTPUTS, *_VECTOR_OUTPUT_LENGTHS)
        measurements = {name: add_node("Cast", values[name], to=TensorProto.FLOAT) for name in names}
        return {name: add_node("Where", has_speech, value, 0.0) for name, value in (outputs | measurements).items()}

    def serialize_with_measurements(self, outputs: ValueNames) -> bytes:
        return self.builder.serialize_model("segment", self.add_measurements(outputs), _VECTOR_OUTPUT_LENGTHS)


def build_segment_graphs(backend: Backend) -> tuple[dict[str, bytes], dict[str, ModelInput]]:
    """Return the serialized graphs by file name, and the inputs of model.onnx.

    If the model does not take the waveform, the measurements are in a graph of their own.
    """
    graph = _SegmentGraph()
    outputs = _add_calibrated_model(graph, backend) if isinstance(backend, TrainedBackend) else {}
    if outputs and "waveform" not in graph.inputs:
        model = graph.builder.serialize_model("model", outputs)
        return {MODEL_FILE: model, MEASURES_FILE: _SegmentGraph().serialize_with_measurements({})}, graph.inputs
    return {MODEL_FILE: graph.serialize_with_measurements(outputs)}, graph.inputs


def _add_calibrated_model(graph: _SegmentGraph, backend: TrainedBackend) -> ValueNames:
    if (kind := backend.model.kind) not in _MODEL_BUILDERS:
        raise SobervoiceError(f"A model of kind={kind!r} cannot be exported; train another recipe.")
    add_node, calibration = graph.builder, backend.metadata.calibration
    outputs = _MODEL_BUILDERS[kind](graph, backend.model)
    score = add_node("Add", add_node("Mul", outputs["raw"], calibration.slope), calibration.offset)
    return {"score": score, **outputs}


def _add_features(graph: _SegmentGraph, model: LinearModel) -> str:
    """Add the model's feature vector, of shape (1, feature_count). A feature set without a graph becomes an input."""
    add_node, blocks = graph.builder, []
    for name, feature_set in model.features.items():
        if isinstance(feature_set, Encoder):
            outputs = graph.builder.inline_model(feature_set.graph.content, waveform=graph.front_end_output)
            blocks.append(add_node("Flatten", outputs["pooled"], axis=0))
        elif isinstance(feature_set, AnalysisFeatures):
            blocks += [
                add_node("Reshape", graph.analysis_outputs[output], [1, -1]) for output in feature_set.field_names
            ]
        else:
            blocks.append(graph.add_feature_input(name, feature_set))
    return add_node("Concat", *blocks, axis=1)


def _add_linear_model(graph: _SegmentGraph, model: LinearModel) -> ValueNames:
    add_node, features, (low, high) = graph.builder, _add_features(graph, model), model.feature_range
    clipped = add_node("Min", add_node("Max", features, low), high)
    centred = add_node("Sub", clipped if model.clip_to_range else features, model.centre)
    raw = add_node("Add", add_node("MatMul", centred, np.ascontiguousarray(model.weights[:, 0])), model.bias[:1])
    excess = add_node("Abs", add_node("Sub", features, clipped))
    relative_excess = add_node("Div", excess, add_node("Add", excess, high - low + np.float32(1e-30)))
    return {"raw": raw, "ood": add_node("ReduceMean", relative_excess, [1], keepdims=0)}


def _add_network_model(graph: _SegmentGraph, model: NetworkModel) -> ValueNames:
    inputs = {"waveform": graph.front_end_output if model.metadata.uses_voice_front_end else graph.waveform}
    encoding = model.metadata.traits

    def encode_traits(audio: CachedAudio) -> Samples:
        return encoding.encode(audio.traits)

    if encoding.size:
        description = encoding.model_dump(mode="json", by_alias=True)
        inputs["traits"] = graph.add_input("traits", encoding.size, encode_traits, **description)
    return graph.builder.inline_model(model.graph.content, **inputs)


def _add_finetuned_model(graph: _SegmentGraph, model: FinetunedModel) -> ValueNames:
    add_node, frozen_outputs = graph.builder, _add_linear_model(graph, model.frozen)
    base_score = add_node("Add", add_node("Mul", frozen_outputs["raw"], model.slope), model.offset)
    return frozen_outputs | {"raw": add_node("Add", base_score, _add_network_model(graph, model.correction)["raw"])}


_MODEL_BUILDERS: dict[str, Callable[[_SegmentGraph, Any], ValueNames]] = {
    LinearModel.kind: _add_linear_model,
    NetworkModel.kind: _add_network_model,
    FinetunedModel.kind: _add_finetuned_model,
}
