# The lint environment's Clang, on the build environment's standard library.
set(tools ${CMAKE_CURRENT_LIST_DIR}/../.tools)
cmake_path(NORMAL_PATH tools)
file(GLOB CMAKE_SYSROOT ${tools}/build/*-conda-linux-gnu/sysroot)
set(CMAKE_CXX_COMPILER ${tools}/lint/bin/clang++-22)
set(CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN ${tools}/build)
# Mangles templates as the GCC that built the libraries does.
set(CMAKE_CXX_FLAGS_INIT -fclang-abi-compat=17)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${tools}/build/lib -Wl,-rpath,${tools}/build/lib")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
