"""Neural networks: one module per architecture, one training loop, and an export to ONNX."""
