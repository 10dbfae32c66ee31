"""extract_openvino.py FOLDER GRAPH PRECISION OUT: a ready ONNX graph in OpenVINO, one stream per core."""

import sys
from threading import local

import numpy as np
from extract_loading import CORES, files_in, normalised, streamed

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to its makers
import openvino  # noqa: E402

folder, graph, precision, out = sys.argv[1:]
settings = {"INFERENCE_PRECISION_HINT": precision, "NUM_STREAMS": CORES, "INFERENCE_NUM_THREADS": CORES}
model, thread = openvino.Core().compile_model(graph, "CPU", settings), local()
# Two threads that each take their first array of a tensor at once can deadlock, so this one goes first.
model.create_infer_request().get_input_tensor().data.fill(0)


def features(path):
    if not hasattr(thread, "request"):
        thread.request = model.create_infer_request()
    thread.request.start_async([np.ascontiguousarray(normalised(path).transpose(2, 0, 1))[None]])
    thread.request.wait()
    return thread.request.get_output_tensor(0).data.copy()


np.save(out, streamed(features, files_in(folder)))
