# Code made from the protos and from libonnx's headers.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# add_protos(TARGET ROOT PROTOS file... [SERVICES file...]), with paths below ROOT.
function(add_protos target root)
  cmake_parse_arguments(arg "" "" "PROTOS;SERVICES" ${ARGN})
  set(root ${PROJECT_SOURCE_DIR}/${root})
  file(GLOB_RECURSE imported ${root}/*.proto)
  set(sources)
  foreach(proto IN LISTS arg_PROTOS arg_SERVICES)
    string(REPLACE .proto "" stem ${generated}/${proto})
    set(outputs ${stem}.pb.cc ${stem}.pb.h)
    set(flags --cpp_out=${generated})
    if(proto IN_LIST arg_SERVICES)
      list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
      list(APPEND flags --grpc_out=${generated}
           --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    endif()
    add_custom_command(OUTPUT ${outputs} DEPENDS ${imported}
                       COMMAND protobuf::protoc -I ${root} ${flags} ${proto})
    list(APPEND sources ${outputs})
  endforeach()
  # An object library, so that reflection finds descriptors that no code refers to.
  add_library(${target} OBJECT ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(${target} SYSTEM PUBLIC ${generated})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf $<$<BOOL:${arg_SERVICES}>:gRPC::grpc++>)
  target_sources(${target} INTERFACE $<$<IN_LIST:$<TARGET_PROPERTY:TYPE>,EXECUTABLE$<SEMICOLON>SHARED_LIBRARY>:$<TARGET_OBJECTS:${target}>>)
  add_custom_target(${target}_sources DEPENDS ${sources})
  add_dependencies(${target} ${target}_sources)
  add_dependencies(generated ${target}_sources)
endfunction()

add_custom_target(generated)
add_protos(messages proto PROTOS opsmith/v1/graph.proto opsmith/v1/conversion.proto
           opsmith/v1/stream.proto opsmith/v1/report.proto)
add_protos(api proto SERVICES opsmith/v1/converter.proto)
add_protos(standard_api third_party PROTOS google/rpc/status.proto
           SERVICES grpc/health/v1/health.proto)
target_link_libraries(api PUBLIC messages standard_api)

# A line for each of libonnx's schemas, sorted by name and then by version.
find_file(operator_sets onnx/defs/operator_sets.h REQUIRED)
file(STRINGS ${operator_sets} schemas REGEX "GetOpSchema<.*\\(Onnx, [0-9]+, ")
list(TRANSFORM schemas REPLACE ".*\\(Onnx, ([0-9]+), ([A-Za-z0-9]+)\\).*" "\\2 \\1")
list(SORT schemas COMPARE NATURAL)
list(TRANSFORM schemas REPLACE "(.*) (.*)" "OPSMITH_SCHEMA(\\2, \\1)\n")
list(JOIN schemas "" schemas)
file(CONFIGURE OUTPUT ${generated}/onnx_schemas.inc CONTENT "${schemas}")

file(CONFIGURE OUTPUT ${generated}/opsmith/version.h CONTENT [[
#pragma once

namespace opsmith {
inline constexpr char kVersion[] = "@PROJECT_VERSION@";
}
]])
