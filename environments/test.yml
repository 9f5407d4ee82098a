# The oracles (PyTorch, ONNX Runtime) and the outside clients that the tests use.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu*
  - torchvision=0.28.0=cpu*
  - transformers=5.17.0
  - onnx=1.22.0
  - onnxruntime=1.26.0=*cpu
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - grpcio=1.83.1
  - grpcurl=1.9.3
  - strace=7.2
  - jq=1.8.2
  - make=4.4.1
  - pip
  - pip: # conda-forge lacks it, and PyTorch's operator samples import it
      - expecttest==0.3.0
