"""Models as ONNX graphs. `api` and what it imports on top do not need `onnx`."""
