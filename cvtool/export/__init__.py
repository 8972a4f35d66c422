"""Models as files for other programs. The ONNX graphs repeat the arithmetic of `predict`, step by step."""
