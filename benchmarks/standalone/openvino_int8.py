"""NNCF's static int8, in OpenVINO's environment. Usage: openvino_int8.py MODEL.onnx FEEDS.pickle OUT.xml"""

import pickle
import sys
from pathlib import Path


def main(source: str, feeds: str, target: str) -> None:
    import nncf
    import openvino

    model = openvino.Core().read_model(source)
    names = [value.any_name for value in model.inputs]
    batches = [{name: batch[name] for name in names} for batch in pickle.loads(Path(feeds).read_bytes())]
    quantized = nncf.quantize(
        model, nncf.Dataset(batches), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(batches)
    )
    openvino.save_model(quantized, target, compress_to_fp16=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
