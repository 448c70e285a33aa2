# The `tazza` command. Its libraries are linked in where there is a static archive, so that the
# copy in a wheel needs no system package.
include(cmake/embed.cmake)
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
file(GLOB page_files CONFIGURE_DEPENDS cli/report/page/*)
embed(page.c ${PROJECT_SOURCE_DIR}/cli/report/page.h cli_page_ ${page_files})
add_executable(tazza_command ${command_sources} page.c)
set_target_properties(tazza_command PROPERTIES OUTPUT_NAME tazza)
target_include_directories(tazza_command PRIVATE cli src)
target_link_libraries(tazza_command PRIVATE tazza_static)

foreach(name jansson jpeg png z)
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
  target_link_libraries(tazza_command PRIVATE ${${name}_LIBRARY})
endforeach()
target_link_libraries(tazza_command PRIVATE m)

# The command writes its own manual page and completions, so a cross build has none.
set(command_share ${PROJECT_BINARY_DIR}/share)
function(generate_by_command file)
  get_filename_component(folder ${command_share}/${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(TARGET tazza_command POST_BUILD VERBATIM
                       COMMAND tazza_command ${ARGN} > ${command_share}/${file})
  endif()
endfunction()
generate_by_command(man/man1/tazza.1 man)
generate_by_command(bash-completion/completions/tazza completion bash)
generate_by_command(zsh/site-functions/_tazza completion zsh)
generate_by_command(fish/vendor_completions.d/tazza.fish completion fish)
