add_library(client STATIC commands.cc converter.cc depfile.cc external_files.cc model_file.cc
            progress.cc report.cc session.cc stream_client.cc)
target_include_directories(client PUBLIC include)
target_link_libraries(client PUBLIC engine PRIVATE indicators::indicators)

# What needs gRPC. As a module, it takes the rest from the CLI that loads it.
add_library(remote OBJECT remote/remote_converter.cc remote/replicas.cc)
target_link_libraries(remote PUBLIC rpc $<COMPILE_ONLY:client>)
add_library(opsmith-remote MODULE)
target_link_libraries(opsmith-remote PRIVATE remote api standard_api)
set_target_properties(opsmith-remote PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

foreach(target client remote)
  reuse_precompiled(${target})
  group_by_folder(${target})
endforeach()

add_executable(opsmith main.cc load_remote.cc)
target_link_libraries(opsmith PRIVATE client CLI11::CLI11 ${CMAKE_DL_LIBS})
set_target_properties(opsmith PROPERTIES ENABLE_EXPORTS ON
                      LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,client,formats,ir,base")
add_dependencies(opsmith opsmith-remote)

add_library(client_library SHARED library.cc)
target_link_libraries(client_library PRIVATE remote client)
set_target_properties(client_library PROPERTIES OUTPUT_NAME opsmith EXPORT_NAME client)
target_compile_features(client_library INTERFACE cxx_std_17)
target_include_directories(client_library INTERFACE $<INSTALL_INTERFACE:include>)
# The user's compiler may come with older ones.
target_link_libraries(client_library INTERFACE
                      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/opsmith/libstdc++.so.6>
                      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/opsmith/libgcc_s.so.1>)
