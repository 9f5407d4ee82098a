# Runs at install time. Copies the shared libraries of `programs` into the installed tree, under the
# names that they are loaded by, since a wheel cannot hold links.

cmake_policy(VERSION 4.4) # An install script starts with none set.
set(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} MODULES ${module}
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt)\\.so")
file(MAKE_DIRECTORY "${root}/lib/opsmith")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  set(copy "${root}/lib/opsmith/${name}")
  file(REMOVE "${copy}") # A running server keeps the old one.
  file(COPY_FILE "${library}" "${copy}")
  file(CHMOD "${copy}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/opsmith/${name}")
endforeach()

foreach(binary bin/opsmith bin/opsmith-server lib/libopsmith.so)
  if(EXISTS "${root}/${binary}")
    file(RPATH_SET FILE "${root}/${binary}" NEW_RPATH "$ORIGIN/../lib/opsmith")
  endif()
endforeach()
file(RPATH_SET FILE "${root}/lib/opsmith/libopsmith-remote.so" NEW_RPATH "$ORIGIN")
