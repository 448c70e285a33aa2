# libtazza.a and libtazza.so, from one set of objects.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/backends/(cpu/kernels|gpu|opencl|cuda)/")

add_library(tazza_objects OBJECT ${sources})
target_include_directories(tazza_objects PRIVATE include src)
set(objects $<TARGET_OBJECTS:tazza_objects>)

include(cmake/isas.cmake)
include(cmake/kernels.cmake)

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
