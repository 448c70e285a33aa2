# The Python package, importable from python/ in the build folder. It is built only when
# Python_EXECUTABLE names an interpreter that has NumPy 2.
if(NOT EXISTS "${Python_EXECUTABLE}")
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

set(package ${PROJECT_BINARY_DIR}/python/tazza)
file(GLOB extension_sources CONFIGURE_DEPENDS python/src/*.c)
add_library(tazza_python MODULE ${extension_sources})
target_compile_definitions(tazza_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(tazza_python PRIVATE tazza_static Python::NumPy)
target_link_options(tazza_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(tazza_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                                              LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, unlike copies, are never out of date.
set(package_source ${PROJECT_SOURCE_DIR}/python/tazza)
file(GLOB_RECURSE old_links ${package}/*.py ${package}/*.pyi)
file(REMOVE ${old_links} ${package}/py.typed)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${package_source} ${package_source}/*.py
     ${package_source}/*.pyi ${package_source}/py.typed)
foreach(module ${modules})
  get_filename_component(folder ${package}/${module} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${package_source}/${module} ${package}/${module} SYMBOLIC)
endforeach()
