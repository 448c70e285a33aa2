# What a wheel holds beside the Python sources. The extension and the command share one private
# copy of the engine. It exports its internal names too, because the command uses some.
set_target_properties(tazza_objects PROPERTIES C_VISIBILITY_PRESET default)
target_compile_options(tazza_objects PRIVATE -fno-semantic-interposition)
add_library(tazza_engine SHARED ${objects})
target_include_directories(tazza_engine INTERFACE include)
target_link_libraries(tazza_engine PRIVATE ${NANOPB_LIBRARY} Threads::Threads m)
target_link_options(tazza_engine PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic)

foreach(target tazza_command tazza_python)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE "^tazza_static$" tazza_engine)
  set_target_properties(${target} PROPERTIES LINK_LIBRARIES "${libraries}")
endforeach()
# Unlike -fPIE, this makes no second copy of the engine's tables, whose addresses are compared.
set_target_properties(tazza_command PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(tazza_command PRIVATE -fPIC)
set_target_properties(tazza_command PROPERTIES INSTALL_RPATH "$ORIGIN")
set_target_properties(tazza_python PROPERTIES INSTALL_RPATH "$ORIGIN/native")

install(TARGETS tazza_python DESTINATION tazza)
install(TARGETS tazza_engine tazza_command DESTINATION tazza/native)
install(DIRECTORY ${command_share} DESTINATION ${SKBUILD_DATA_DIR})
