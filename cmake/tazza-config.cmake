# find_package(tazza) gives the targets tazza::tazza, which is shared, and tazza::tazza_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/tazza-targets.cmake)
