# Names all the missing libraries at once, by their Debian packages.
set(headers pb_decode.h jsmn.h)
set(packages libnanopb-dev libjsmn-dev)
if(NOT small) # for the command
  list(APPEND headers jansson.h jpeglib.h png.h zlib.h)
  list(APPEND packages libjansson-dev libjpeg-dev libpng-dev zlib1g-dev)
endif()
set(missing "")
foreach(header package IN ZIP_LISTS headers packages)
  find_path(${package}_INCLUDE_DIR ${header} PATH_SUFFIXES nanopb)
  if(NOT ${package}_INCLUDE_DIR)
    string(APPEND missing " ${package}")
  elseif(small) # last, since under musl the folder also holds glibc's headers
    add_compile_options(-idirafter${${package}_INCLUDE_DIR})
  else()
    include_directories(SYSTEM ${${package}_INCLUDE_DIR})
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "Some libraries are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing}")
endif()
find_package(Threads REQUIRED)
# The archive that was built for glibc serves musl too.
find_library(NANOPB_LIBRARY libprotobuf-nanopb.a PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu
             REQUIRED)
