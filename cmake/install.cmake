# A tree that can be moved, and that needs only the system's C library. `cpack` makes its tarball.

include(CMakePackageConfigHelpers)

add_custom_target(installed DEPENDS opsmith opsmith-server client_library)
install(TARGETS opsmith opsmith-server client_library EXPORT opsmith-targets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib COMPONENT development)
install(TARGETS opsmith-remote LIBRARY DESTINATION lib/opsmith)
install(CODE "
  set(programs \"$<TARGET_FILE:opsmith>\" \"$<TARGET_FILE:opsmith-server>\")
  set(module \"$<TARGET_FILE:opsmith-remote>\")
  include(\"${CMAKE_CURRENT_LIST_DIR}/bundle_libraries.cmake\")")

set(package_folder lib/cmake/opsmith)
write_basic_package_version_file(opsmith-config-version.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY client/include/opsmith DESTINATION include COMPONENT development)
install(EXPORT opsmith-targets NAMESPACE opsmith:: DESTINATION ${package_folder}
        COMPONENT development)
install(FILES client/cmake/opsmith-config.cmake ${PROJECT_BINARY_DIR}/opsmith-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)
install(DIRECTORY proto/opsmith DESTINATION share/opsmith/proto COMPONENT development)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME opsmith-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
