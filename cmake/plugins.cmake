# Libraries that the engine loads when it needs them, each built only if what it wraps is installed.
# The engine looks for libtazza-NAME.so in its own folder.
function(add_plugin name)
  add_library(tazza_${name} MODULE plugins/${name}.c)
  target_include_directories(tazza_${name} PRIVATE include src)
  target_link_libraries(tazza_${name} PRIVATE ${ARGN})
  set_target_properties(tazza_${name} PROPERTIES OUTPUT_NAME tazza-${name})
  add_dependencies(tazza_shared tazza_${name})
  add_dependencies(tazza_command tazza_${name})
  if(TARGET tazza_python)
    add_dependencies(tazza_python tazza_${name})
    file(CREATE_LINK ../../libtazza-${name}.so ${package}/libtazza-${name}.so SYMBOLIC)
  endif()
  if(SKBUILD)
    install(TARGETS tazza_${name} DESTINATION tazza/native)
  else()
    install(TARGETS tazza_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endfunction()

# A program that was found on the PATH does not know its folder, but the loader does.
if(NOT SKBUILD)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tazza_command PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                                 INSTALL_RPATH "$ORIGIN;$ORIGIN/${libraries}")
endif()

find_path(LMDB_INCLUDE_DIR lmdb.h)
find_library(LMDB_LIBRARY lmdb)
if(LMDB_INCLUDE_DIR AND LMDB_LIBRARY)
  add_plugin(lmdb ${LMDB_LIBRARY})
  target_include_directories(tazza_lmdb PRIVATE ${LMDB_INCLUDE_DIR})
endif()

# FindMPI would take this machine's MPI for that of another architecture.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(MPI_C_FOUND)
  add_plugin(mpi MPI::MPI_C)
endif()
