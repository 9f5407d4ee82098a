cmake_minimum_required(VERSION 4.4)
project(opsmith VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "opsmith needs GCC 16; ./dev build fetches it")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Installing sets its own. Left to do that, CMake pads the path with entries that mean the working
# directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH ${CMAKE_PREFIX_PATH}/lib ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(NDEBUG) # conda-forge's abseil does not link without it
add_compile_options(-ffp-contract=off) # or folded constants would differ between machines
add_compile_options(-fPIC -fno-semantic-interposition) # The client library is a shared one.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# GCC sees a dangling pointer in any initializer list inside a conditional expression, and
# uninitialized bytes in any InlinedVector that is copied.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-dangling-pointer -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
add_link_options(LINKER:--as-needed)

foreach(package Protobuf gRPC ONNX absl utf8_range spdlog CLI11 miniz libdeflate RapidJSON GTest
        benchmark OpenSSL prometheus-cpp indicators)
  find_package(${package} CONFIG REQUIRED)
endforeach()

include(cmake/sanitizers.cmake)
include(cmake/generated.cmake)
include(cmake/layers.cmake)

add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(tests/unit)
add_subdirectory(tests/fuzz)
add_subdirectory(tests/bench)

include(cmake/install.cmake)
