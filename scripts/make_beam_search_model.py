"""Writes a tiny random model through ONNX Runtime's converter, as tests/ops/contrib/gpt2_beam_search.onnx was made.

    python scripts/make_beam_search_model.py gpt2 OUTPUT [options of convert_generation]

The converter needs torch, and a release of transformers before 4.47.
"""

import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import torch
import transformers
from onnxruntime.transformers import convert_generation


def main(family: str, output: str, *options: str) -> None:
    torch.manual_seed(0)
    if family == "gpt2":
        sizes = {"vocab_size": 64, "n_positions": 64, "n_embd": 16, "n_layer": 2, "n_head": 2}
        config = transformers.GPT2Config(**sizes, bos_token_id=3, eos_token_id=3, initializer_range=0.3)
        transformers.GPT2PreTrainedModel._supports_sdpa = False  # The converter's opset 11 cannot express SDPA.
        model = transformers.GPT2LMHeadModel(config)
    else:
        sizes = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
        model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, decoder_start_token_id=0))
        # Optimised, T5 would hold RelativePositionBias, which ONNX Runtime runs only on a GPU.
        export = convert_generation.export_t5_onnx_models
        convert_generation.export_t5_onnx_models = lambda **settings: export(**settings | {"optimize_onnx": False})
    # The converter's fusions are written for the TorchScript exporter.
    torch.onnx.export = partial(torch.onnx.export, dynamo=False)
    with TemporaryDirectory() as folder:
        model.save_pretrained(source := Path(folder, family))
        made = Path(folder, "search.onnx")
        arguments = convert_generation.parse_arguments(
            ["-m", str(source), "--model_type", family, "--output", str(made), "--cache_dir", folder, *options]
        )
        kind = convert_generation.GenerationType
        single = kind.SAMPLING if 0 < arguments.top_p < 1 else kind.GREEDYSEARCH
        convert_generation.convert_generation_model(arguments, kind.BEAMSEARCH if arguments.num_beams > 1 else single)
        Path(output).write_bytes(made.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
