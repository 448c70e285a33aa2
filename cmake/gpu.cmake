# The GPU back ends: one core, and a driver for each. A driver finds its API when it is opened, so
# building one needs neither headers nor libraries.
file(GLOB gpu_sources CONFIGURE_DEPENDS src/backends/gpu/*.c)
file(GLOB gpu_kernels CONFIGURE_DEPENDS src/backends/gpu/kernels/*.cl)
include(cmake/embed.cmake)
embed(gpu_sources.c backends/gpu/sources.h tz_gpu_source_ ${gpu_kernels})
add_library(tazza_gpu STATIC ${gpu_sources} gpu_sources.c)
target_include_directories(tazza_gpu PUBLIC include src)
target_link_libraries(tazza_gpu PUBLIC tazza_static ${CMAKE_DL_LIBS})

# The plug-in is plugins/NAME.c over src/backends/NAME, which tests link as tazza_NAME_driver. Of the
# engine's archive it takes a private copy of a few helpers.
function(add_gpu_backend name)
  file(GLOB driver_sources CONFIGURE_DEPENDS src/backends/${name}/*.c)
  add_library(tazza_${name}_driver STATIC ${driver_sources})
  target_link_libraries(tazza_${name}_driver PUBLIC tazza_gpu)
  add_plugin(${name} tazza_${name}_driver)
  target_link_options(tazza_${name} PRIVATE -Wl,--exclude-libs,ALL)
endfunction()

add_gpu_backend(opencl)
add_gpu_backend(cuda)
