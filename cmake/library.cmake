# libtazza.a and libtazza.so, from one set of objects.
find_package(Threads REQUIRED)
find_library(NANOPB_LIBRARY libprotobuf-nanopb.a REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/backends/cpu/kernels/*.c)
list(FILTER sources EXCLUDE REGEX "/backends/cpu/kernels/")

add_library(tazza_objects OBJECT ${sources})
target_include_directories(tazza_objects PRIVATE include src)
set(objects $<TARGET_OBJECTS:tazza_objects>)

# The same kernel sources are compiled once for each instruction set.
set(isas plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas avx2 avx512)
endif()
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
if(kernel_sources)
  foreach(isa ${isas})
    add_library(tazza_${isa} OBJECT ${kernel_sources})
    target_include_directories(tazza_${isa} PRIVATE include src)
    target_compile_definitions(tazza_${isa} PRIVATE TZ_TARGET_${isa})
    target_compile_options(tazza_${isa} PRIVATE ${flags_${isa}} -ftree-vectorize)
    list(APPEND objects $<TARGET_OBJECTS:tazza_${isa}>)
  endforeach()
endif()

# The archive holds nanopb too, so that its users need nothing else installed.
add_custom_command(OUTPUT nanopb.o DEPENDS ${NANOPB_LIBRARY} VERBATIM
                   COMMAND ${CMAKE_LINKER} -r -o nanopb.o --whole-archive ${NANOPB_LIBRARY})
add_library(tazza_static STATIC ${objects} nanopb.o)
target_include_directories(tazza_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tazza_static PUBLIC Threads::Threads m)

add_library(tazza_shared SHARED ${objects})
target_include_directories(tazza_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tazza_shared PRIVATE ${NANOPB_LIBRARY} Threads::Threads m)
target_link_options(tazza_shared PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(tazza_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(tazza_static tazza_shared PROPERTIES OUTPUT_NAME tazza)
