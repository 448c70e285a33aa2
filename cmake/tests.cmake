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

add_dependencies(test_gpu_kernels tazza_opencl tazza_cuda)
add_dependencies(test_device_tensors tazza_opencl)
set_tests_properties(test_gpu_kernels test_device_tensors PROPERTIES
                     ENVIRONMENT TAZZA_BACKEND_PATH=${PROJECT_BINARY_DIR})
# PoCL would compile each kernel a second time, for its work-group's size.
set_property(TEST test_gpu test_gpu_kernels APPEND PROPERTY ENVIRONMENT
             POCL_WORK_GROUP_SPECIALIZATION=0)
target_link_libraries(test_gpu PRIVATE tazza_opencl_driver)
target_link_options(test_allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=free)
