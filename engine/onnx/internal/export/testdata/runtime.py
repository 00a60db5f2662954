"""Check ONNX files and run them in ONNX Runtime. Arrays travel in JSON, as the base64 of their float64 elements."""

import base64
import json
import sys

import numpy as np
import onnx
import onnxruntime

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64, "tensor(bool)": np.bool_}


def run(case):
    onnx.checker.check_model(case["Path"], full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(case["Path"], options, providers=["CPUExecutionProvider"])
    feed = {
        port.name: np.frombuffer(base64.b64decode(array["Data"])).reshape(array["Shape"] or ()).astype(TYPES[port.type])
        for port, array in zip(session.get_inputs(), case["Inputs"] or [], strict=True)
    }
    return {
        "Ports": [f"{port.name} {port.type}" for port in session.get_inputs() + session.get_outputs()],
        "Initialisers": [tensor.name for tensor in onnx.load(case["Path"], load_external_data=False).graph.initializer],
        "Outputs": [
            {"Shape": array.shape, "Data": base64.b64encode(array.astype(np.float64).tobytes()).decode()}
            for array in session.run(None, feed)
        ],
    }


def attempt(case):
    try:
        return run(case)
    except Exception as error:  # noqa: BLE001 - the Go test judges it
        return {"Error": str(error)}


json.dump([attempt(case) for case in json.load(sys.stdin)], sys.stdout)
