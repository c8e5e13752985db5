"""Members in stock transformers, and their conversion for the other runtimes."""

import json
import logging
import warnings

import numpy as np
import torch
import transformers

from tests.benchmarks.clock import timed
from tests.benchmarks.peers.runtimes import ONNX, ONNX_INT8, OPENVINO, converted

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class Logits(torch.nn.Module):
    """In the order of the member's card."""

    def __init__(self, member, precision="fp32"):
        super().__init__()
        card = json.loads((member / "pctl.json").read_bytes())
        self.pools = card["settings"].get("pooling") == "tokens"
        kind = "AutoModelForTokenClassification" if self.pools else "AutoModelForSequenceClassification"
        self.model = getattr(transformers, kind).from_pretrained(member, dtype=DTYPES[precision])
        self.eval()

    def forward(self, input_ids, attention_mask):
        logits = self.model(input_ids=input_ids, attention_mask=attention_mask).logits
        return (logits.float() - 1e4 * (1 - attention_mask[..., None])).logsumexp(1) if self.pools else logits


def runtime(member, precision):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Logits(member, precision).to(device)

    @torch.inference_mode()
    def engine(batches):
        # All are sent first, so that no copy waits for a GPU's queue.
        sent = [[torch.from_numpy(part).to(device) for part in batch.values()] for batch in batches]
        return torch.cat([model(*batch) for batch in sent]).float().cpu().numpy()

    return engine


def pipeline_vote(members, weights, texts, labels):
    """Its seconds, and the probabilities."""
    pipelines = [transformers.pipeline("text-classification", str(member), top_k=None) for member in members]

    def run(texts):
        by_member = [[{each["label"]: each["score"] for each in row} for row in pipe(texts)] for pipe in pipelines]
        return np.average([[[row[label] for label in labels] for row in rows] for rows in by_member], 0, weights)

    run(texts[:2])
    return timed(run, texts)


def convert(folder, members, names):
    warnings.simplefilter("ignore")  # Tracing warns of each branch that it fixes. The tables show whether one mattered.
    logging.disable(logging.WARNING)
    # With padding, or the trace would leave the mask out.
    example = (torch.full((2, 8), 5), torch.tensor([[1] * 8, [1] * 5 + [0] * 3]))
    for member in members:
        model = Logits(member)
        if OPENVINO in names:
            import openvino

            graph = openvino.convert_model(model, example_input=example)
            openvino.save_model(graph, converted(folder, member, OPENVINO), compress_to_fp16=False)
        if ONNX in names:
            axes = {name: {0: "rows", 1: "tokens"} for name in ("input_ids", "attention_mask")}
            file = converted(folder, member, ONNX)
            torch.onnx.export(model, example, file, input_names=list(axes), dynamic_axes=axes, dynamo=False)
        if ONNX_INT8 in names:
            from onnxruntime.quantization import quantize_dynamic

            files = (converted(folder, member, name) for name in (ONNX, ONNX_INT8))
            quantize_dynamic(*files, op_types_to_quantize=["MatMul"], per_channel=True)
