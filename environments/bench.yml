# The converters that the benchmark compares with, and the models that it builds.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu*
  - torchvision=0.28.0=cpu*
  - transformers=5.17.0
  - onnx=1.22.0
  - onnxruntime=1.26.0=*cpu
  - grpcio=1.83.1
  - time=1.9
  - valgrind=3.27.1
  - pip
  - pip: # conda-forge's onnxscript is too old for this torch
      - onnxscript==0.7.2
      - onnxslim==0.1.101
      - matplotlib==3.11.2
