"""Export the benchmark models that have no published ONNX file. Needs the `bench` extra."""

import os
from pathlib import Path
from typing import Any

import torch
import transformers

from bench import families, models
from bench.architectures import CachedDecoder, Detector, Tagger
from bench.models import SMOLLM, Feeds


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Gives a transformers model positional inputs and a single tensor as its result."""

    def __init__(self, model: torch.nn.Module, input_names: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.input_names, self.fixed = model, input_names, fixed

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.input_names, inputs, strict=True)), **self.fixed)[0]


def with_torchscript(
    model: torch.nn.Module, path: Path, name: str, example: torch.Tensor, free: dict[int, str]
) -> None:
    torch.onnx.export(
        model.eval(),
        (example,),
        path,
        input_names=[name],
        output_names=["logits"],
        dynamic_axes={name: free, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def of_images(model: torch.nn.Module, path: Path) -> None:
    model = FirstOutput(model, ["pixel_values"]) if isinstance(model, transformers.PreTrainedModel) else model
    with_torchscript(model, path, "pixel_values", torch.zeros(1, 3, 224, 224), {0: "batch", 2: "height", 3: "width"})


def calibrated(model: torch.nn.Module, shape: tuple[int, ...] = (8, 3, 224, 224)) -> torch.nn.Module:
    """For random weights: BatchNorm statistics taken from noise, so that activations keep a realistic size."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(shape))
    return model


def with_dynamo(
    model: torch.nn.Module, path: Path, inputs: dict[str, torch.Tensor], axes: list[str], **fixed: Any
) -> None:
    """`axes` names the leading dimensions that stay free in every input."""
    free = {axis: torch.export.Dim(name, max=1024) for axis, name in enumerate(axes)}
    torch.onnx.export(
        FirstOutput(model, list(inputs), **fixed).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_shapes=(tuple(free for _ in inputs),),
        dynamo=True,
    )


def resnet50(path: Path) -> None:
    of_images(transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"), path)


def mobilenet_v2(path: Path) -> None:
    config = transformers.MobileNetV2Config(num_labels=1001)
    of_images(calibrated(transformers.MobileNetV2ForImageClassification(config)), path)


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    with_dynamo(model, path, {"pixel_values": torch.zeros(2, 3, 224, 224)}, ["batch"])


def distilgpt2(path: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    inputs = {name: torch.ones(2, 64, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    with_dynamo(model, path, inputs, ["batch", "length"], use_cache=False)


def whisper_encoder(path: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    with_dynamo(model, path, {"input_features": torch.zeros(2, 80, 3000)}, ["batch"])


def convnext(path: Path) -> None:
    """The usual initial layer scale is so small that it would hide the blocks from the comparison of outputs."""
    config = transformers.ConvNextConfig(num_labels=1000, layer_scale_init_value=0.5)
    of_images(transformers.ConvNextForImageClassification(config), path)


def wav2vec2(path: Path) -> None:
    model = FirstOutput(transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h"), ["input_values"])
    with_torchscript(model, path, "input_values", torch.zeros(1, 16000), {0: "batch", 1: "samples"})


def detector(path: Path) -> None:
    of_images(calibrated(Detector()), path)


def tagger(path: Path) -> None:
    with_torchscript(Tagger(), path, "input_ids", torch.ones(1, 8, dtype=torch.int64), {0: "batch", 1: "length"})


def smollm2(path: Path) -> None:
    model = transformers.LlamaForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    config, free = model.config, torch.export.Dim.DYNAMIC
    caches = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    tokens = [torch.ones(2, length, dtype=torch.int64) for length in (5, 12, 5)]
    past = [torch.zeros(2, config.num_key_value_heads, 7, config.head_dim) for _ in caches]
    torch.onnx.export(
        CachedDecoder(model, transformers.DynamicCache).eval(),
        (*tokens, *past),
        path,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{name}" for name in caches)],
        output_names=["logits", *(f"present.{name}" for name in caches)],
        dynamic_shapes=(*({0: free, 1: free} for _ in tokens), tuple({0: free, 2: free} for _ in past)),
        dynamo=True,
    )


def from_feeds(
    model: torch.nn.Module, path: Path, feeds: Feeds, outputs: list[str], free: tuple[int, ...], *, dynamo: bool
) -> None:
    """The axes in `free` stay free in every input. The dynamo exporter fixes any whose size is 1 in the feeds."""
    if dynamo:
        axes: dict[str, Any] = {"dynamic_shapes": tuple(dict.fromkeys(free, torch.export.Dim.AUTO) for _ in feeds)}
    else:
        axes = {"dynamic_axes": {name: {axis: f"{name}_{axis}" for axis in free} for name in feeds}}
    examples = tuple(map(torch.from_numpy, feeds.values()))
    names = {"input_names": list(feeds), "output_names": outputs}
    torch.onnx.export(model.eval(), examples, path, opset_version=18, dynamo=dynamo, **names, **axes)


def retriever(path: Path) -> None:
    """Its encoder has the size of BERT-mini."""
    config = transformers.BertConfig(
        hidden_size=256, num_hidden_layers=4, num_attention_heads=4, intermediate_size=1024
    )
    model = families.Retriever(transformers.BertModel(config, add_pooling_layer=False))
    from_feeds(model, path, models.queries(), ["scores", "documents"], (0, 1), dynamo=True)


def gat(path: Path) -> None:
    from_feeds(families.GraphClassifier(), path, models.citations(100, 300), ["classes"], (0, 1), dynamo=True)


def dgcnn(path: Path) -> None:
    model = calibrated(families.PointClassifier(), (2, 3, 1024))
    from_feeds(model, path, models.cloud(2, 100), ["logits"], (0, 2), dynamo=True)


def deformable_detr(path: Path) -> None:
    from_feeds(families.DeformableEncoder(models.PYRAMID), path, models.pyramid(2), ["encoded"], (0,), dynamo=True)


def deberta(path: Path) -> None:
    """Half of DeBERTa-v3-xsmall's layers, with a smaller vocabulary."""
    config = transformers.DebertaV2Config(
        vocab_size=20_000,
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
        initializer_range=0.05,  # With the usual 0.02, attention is so even that positions would hardly count.
    )
    feeds = models.queries(2, 40)
    from_feeds(
        FirstOutput(transformers.DebertaV2Model(config), list(feeds)), path, feeds, ["states"], (0, 1), dynamo=False
    )


def style_transfer(path: Path) -> None:
    from_feeds(families.Stylizer(), path, models.pixels(1, 64, 64), ["picture"], (0, 2, 3), dynamo=False)


def resnet3d(path: Path) -> None:
    model = calibrated(families.video_classifier(), (2, 3, 16, 112, 112))
    from_feeds(model, path, models.clip(), ["logits"], (0, 2, 3, 4), dynamo=False)


def segformer(path: Path) -> None:
    """SegFormer-B0, for the 21 classes of Pascal VOC."""
    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=21))
    model = calibrated(families.Segmenter(network), (2, 3, 224, 224))
    from_feeds(model, path, models.pixels(), ["confidence", "labels"], (0, 2, 3), dynamo=False)


def detector_nms(path: Path) -> None:
    model = families.BoxFinder(416)
    calibrated(model.detector, (4, 3, 416, 416))
    from_feeds(model, path, models.pixels(1, 416, 416), ["scores", "kept", "boxes"], (0,), dynamo=False)


def deep_speech(path: Path) -> None:
    from_feeds(families.Transcriber(), path, models.spectrogram(1, 50), ["letters"], (0, 2), dynamo=False)


def deep_speech_int8(path: Path) -> None:
    """By ONNX Runtime's dynamic quantiser."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import quantization

    quantization.quantize_dynamic(models.exported("deep_speech"), path, reduce_range=True)


def export(name: str, path: Path) -> None:
    """`name` is that of one of the functions above."""
    torch.manual_seed(0)
    globals()[name](path)
