# A script that writes the files in SOURCES into OUTPUT, as the arrays of src/backends/gpu/sources.h.
set(text "#include \"backends/gpu/sources.h\"\n")
foreach(source ${SOURCES})
  get_filename_component(name ${source} NAME_WE)
  file(READ ${source} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND text "const char tz_gpu_source_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
