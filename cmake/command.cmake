# The `tazza` command. Its libraries are linked in where there is a static archive, so that the
# copy in a wheel needs no system package.
file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(tazza_command ${command_sources})
set_target_properties(tazza_command PROPERTIES OUTPUT_NAME tazza)
target_include_directories(tazza_command PRIVATE src)
target_link_libraries(tazza_command PRIVATE tazza_static)

foreach(name jansson jpeg png z)
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
  target_link_libraries(tazza_command PRIVATE ${${name}_LIBRARY})
endforeach()
target_link_libraries(tazza_command PRIVATE m)
