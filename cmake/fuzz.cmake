# Two programs over the targets of tests/fuzz: libFuzzer's, and a seeded one for any compiler.
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
list(FILTER fuzz_sources EXCLUDE REGEX "/(libfuzzer|replay)\\.c$")
add_library(fuzz_targets STATIC ${fuzz_sources} cli/array.c cli/extent.c cli/files.c cli/npz.c)
target_include_directories(fuzz_targets PUBLIC src cli)
target_link_libraries(fuzz_targets PUBLIC tazza_static ${z_LIBRARY})

add_executable(tazza_replay tests/fuzz/replay.c)
target_link_libraries(tazza_replay PRIVATE fuzz_targets)

add_library(fuzz_entry OBJECT tests/fuzz/libfuzzer.c)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)
if(TAZZA_FUZZ)
  add_executable(tazza_fuzz)
  target_link_libraries(tazza_fuzz PRIVATE fuzz_entry -fsanitize=fuzzer)
endif()
