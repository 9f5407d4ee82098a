# In order: a folder includes only from those before it.
add_layer(base utf8_range::utf8_validity)
add_layer(ir base ONNX::onnx)
add_layer(formats ir $<COMPILE_ONLY:messages> miniz::miniz libdeflate::libdeflate_shared RapidJSON)
add_layer(builder ir)
add_layer(registry builder)
add_layer(rules registry)
add_layer(lower registry)
add_layer(passes builder)
add_layer(legalize registry)
add_layer(engine formats rules lower passes legalize)
add_layer(rpc $<COMPILE_ONLY:engine> api OpenSSL::SSL absl::log_globals)
add_layer(service rpc engine spdlog::spdlog prometheus-cpp::pull gRPC::grpc++_reflection
          absl::log_initialize)

add_executable(opsmith-server service/main.cc counting_new.cc)
target_link_libraries(opsmith-server PRIVATE service CLI11::CLI11)

# Every weight goes through these loops, which -O2 leaves scalar.
if(NOT CMAKE_UNITY_BUILD)
  set_source_files_properties(ir/elements.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
endif()
