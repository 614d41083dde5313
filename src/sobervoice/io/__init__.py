"""Atomic writes, locks, output records, the cache directory, model downloads and ONNX sessions."""
