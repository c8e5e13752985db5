"""OpenVINO and ONNX Runtime. Either gives all its cores to one batch, or a batch to each core."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

MODES = ("latency", "throughput")
OPENVINO, ONNX, ONNX_INT8 = "openvino.xml", "model.onnx", "int8.onnx"


def converted(folder, member, name):
    return folder / f"{member.name}-{name}"


def openvino(folder, precision, threads, member, mode):
    import openvino

    streams = threads if mode == "throughput" else 1
    settings = {
        "PERFORMANCE_HINT": mode.upper(),
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
    }
    compiled = openvino.compile_model(converted(folder, member, OPENVINO), "CPU", settings)
    if mode == "latency":
        return lambda batches: np.concatenate([compiled(list(batch.values()))[0] for batch in batches])
    # Twice as many requests as streams, so that none waits for Python.
    queue, found = openvino.AsyncInferQueue(compiled, 2 * streams), {}
    queue.set_callback(lambda request, number: found.update({number: request.get_output_tensor().data.copy()}))

    def engine(batches):
        for number, batch in enumerate(batches):
            queue.start_async(list(batch.values()), number)
        queue.wait_all()
        return np.concatenate([found[number] for number in range(len(batches))])

    return engine


def onnx_runtime(folder, precision, threads, member, mode):
    import onnxruntime

    streams, options = threads if mode == "throughput" else 1, onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    # Or the members that are done would go on spinning, on the cores that the next one needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    file = converted(folder, member, ONNX_INT8 if precision == "int8" else ONNX)
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def engine(batches):
        with ThreadPoolExecutor(streams) as pool:
            return np.concatenate(list(pool.map(lambda batch: session.run(None, batch)[0], batches)))

    return engine
