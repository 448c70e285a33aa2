# `make install`. Nothing installed holds the prefix, so the tree can be moved.
if(SKBUILD)
  include(cmake/wheel.cmake)
  return()
endif()
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tazza)

set_target_properties(tazza_shared PROPERTIES EXPORT_NAME tazza)
install(TARGETS tazza_shared tazza_static EXPORT tazza-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tazza_command)
install(DIRECTORY ${command_share}/ TYPE DATA)
install(DIRECTORY include/tazza TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)

install(EXPORT tazza-targets NAMESPACE tazza:: DESTINATION ${package_folder})
write_basic_package_version_file(tazza-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tazza-config.cmake ${PROJECT_BINARY_DIR}/tazza-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tazza.pc.in tazza.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tazza.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
