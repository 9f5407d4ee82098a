add_executable(stages EXCLUDE_FROM_ALL stages.cc)
target_link_libraries(stages PRIVATE engine benchmark::benchmark)
reuse_precompiled(stages)
