# What it takes to build opsmith. Debian's onnx stops at opset 17, hence conda-forge.
channels: [conda-forge]
dependencies:
  - gxx=16.2.0
  - binutils=2.46.1 # or CMake needs the system's ar and strip
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - libonnx=1.22.0
  - libgrpc=1.83.1
  - libprotobuf=7.35.1
  - libabseil=20260526.0
  - zlib=1.3.2 # or CMake pairs gRPC with the system's copy
  - spdlog=1.17.0
  - cli11=2.7.2
  - miniz=3.1.1
  - libdeflate=1.26
  - rapidjson=1.1.0.post20250205
  - asio=1.36.0
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - indicators=2.3
  - gtest=1.18.0
  - benchmark=1.9.5
