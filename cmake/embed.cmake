# embed(OUTPUT HEADER PREFIX FILE...) makes the C file OUTPUT, with an array PREFIXname for each
# file, which HEADER declares. The build does so by running this file as a script.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(embed output header prefix)
    add_custom_command(
      OUTPUT ${output} DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE} VERBATIM
      COMMAND ${CMAKE_COMMAND} "-DSOURCES=${ARGN}" -DOUTPUT=${output} -DHEADER=${header}
              -DPREFIX=${prefix} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  endfunction()
  return()
endif()

set(text "#include \"${HEADER}\"\n")
foreach(source ${SOURCES})
  get_filename_component(name ${source} NAME_WE)
  file(READ ${source} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  string(APPEND text "const char ${PREFIX}${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
