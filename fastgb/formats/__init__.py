"""Models on disk: fastgb's own file (`model_file.py`), and the export to ONNX (`onnx_file.py`)."""
