"""Exports a detector as ONNX graphs, constants and test vectors, for use outside Python."""
