"""The ways to run a model: torch, bfloat16 and ONNX int8; and its export."""
