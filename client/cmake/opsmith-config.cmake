include("${CMAKE_CURRENT_LIST_DIR}/opsmith-targets.cmake")

cmake_policy(PUSH)
cmake_policy(VERSION 4.4)

# opsmith_convert_model(<target> MODEL <file> [OUTPUT <file>] [OPSET <n>] [OPTIONS <flag>...]
#                       [EXCLUDE_FROM_ALL])
#
# MODEL is relative to the current source folder, where the command also runs, and OUTPUT to the
# current build folder. It defaults to <target>.onnx.
function(opsmith_convert_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EXCLUDE_FROM_ALL" "MODEL;OUTPUT;OPSET" "OPTIONS")
  if(NOT DEFINED arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "usage: opsmith_convert_model(<target> MODEL <file> [OUTPUT <file>] "
                        "[OPSET <n>] [OPTIONS <flag>...] [EXCLUDE_FROM_ALL])")
  endif()
  if(NOT DEFINED arg_OUTPUT)
    set(arg_OUTPUT "${target}.onnx")
  endif()
  if(DEFINED arg_OPSET)
    list(PREPEND arg_OPTIONS --opset "${arg_OPSET}")
  endif()
  # CMake resolves a depfile's relative paths against another folder than the command's.
  set(options)
  set(previous)
  foreach(option IN LISTS arg_OPTIONS)
    if(previous STREQUAL "--rules")
      cmake_path(ABSOLUTE_PATH option)
    elseif(option MATCHES "^--rules=(.+)")
      cmake_path(ABSOLUTE_PATH CMAKE_MATCH_1 OUTPUT_VARIABLE rules)
      set(option "--rules=${rules}")
    endif()
    list(APPEND options "${option}")
    set(previous "${option}")
  endforeach()
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${target}.d")

  add_custom_command(
    OUTPUT "${arg_OUTPUT}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND opsmith::opsmith convert "${arg_MODEL}" -o "${arg_OUTPUT}" --depfile "${depfile}" ${options}
    DEPENDS "${arg_MODEL}" opsmith::opsmith
    DEPFILE "${depfile}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Converting ${target} to ONNX"
    VERBATIM)
  if(arg_EXCLUDE_FROM_ALL)
    add_custom_target(${target} DEPENDS "${arg_OUTPUT}")
  else()
    add_custom_target(${target} ALL DEPENDS "${arg_OUTPUT}")
  endif()
  set_property(TARGET ${target} PROPERTY ADDITIONAL_CLEAN_FILES "${arg_OUTPUT}.data")
endfunction()

cmake_policy(POP)
