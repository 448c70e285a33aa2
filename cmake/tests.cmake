# Each tests/c/test_*.c is a cmocka program; the other sources there are shared by all of them.
enable_testing()
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
file(GLOB support_sources CONFIGURE_DEPENDS tests/c/*.c)
list(FILTER support_sources EXCLUDE REGEX "/test_[^/]*$")

add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC src tests/c)
target_link_libraries(test_support PUBLIC tazza_static ${CMOCKA_LIBRARY})

foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
