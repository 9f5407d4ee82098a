# What every target shares, and the precompiled header that they all reuse.
add_library(common INTERFACE)
target_include_directories(common INTERFACE ${PROJECT_SOURCE_DIR}/server ${PROJECT_SOURCE_DIR})
target_include_directories(common SYSTEM INTERFACE ${generated})
target_compile_definitions(common INTERFACE
                           $<TARGET_PROPERTY:ONNX::onnx,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(common INTERFACE absl::flat_hash_map absl::flat_hash_set absl::statusor
                      absl::str_format absl::strings protobuf::libprotobuf)

file(CONFIGURE OUTPUT ${generated}/precompiled.cc CONTENT "")
add_library(precompiled OBJECT ${generated}/precompiled.cc)
set_target_properties(precompiled PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(precompiled PRIVATE common)
target_precompile_headers(precompiled PRIVATE
  <algorithm> <cmath> <deque> <filesystem> <format> <functional> <optional> <ranges> <span>
  <string> <variant> <vector>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/container/inlined_vector.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_split.h> <google/protobuf/message.h>)

function(reuse_precompiled target)
  target_precompile_headers(${target} REUSE_FROM precompiled)
endfunction()

# In a unity build, each folder of the target's sources is one translation unit.
function(group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# add_layer(NAME LIBRARY...): the folder NAME as a library, less its main.cc.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC common ${ARGN})
  add_dependencies(${name} generated)
  reuse_precompiled(${name})
  group_by_folder(${name})
endfunction()

# What clang-tidy needs before it can read the sources.
add_custom_target(headers)
add_dependencies(headers generated precompiled)
