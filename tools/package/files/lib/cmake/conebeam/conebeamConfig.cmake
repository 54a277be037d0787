# Defines conebeam::conebeam, the shared core, conebeam::conebeam_static, and conebeam::io, which goes
# from a scanner's files to a volume.
if(TARGET conebeam::conebeam)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)

get_filename_component(_conebeam_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(conebeam::conebeam SHARED IMPORTED)
set_target_properties(conebeam::conebeam PROPERTIES
  IMPORTED_LOCATION "${_conebeam_prefix}/lib/libconebeam.so.@VERSION@"
  IMPORTED_SONAME "libconebeam.so.0"
  INTERFACE_INCLUDE_DIRECTORIES "${_conebeam_prefix}/include")

add_library(conebeam::conebeam_static STATIC IMPORTED)
set_target_properties(conebeam::conebeam_static PROPERTIES
  IMPORTED_LOCATION "${_conebeam_prefix}/lib/libconebeam.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_conebeam_prefix}/include"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;m;${CMAKE_DL_LIBS}")

add_library(conebeam::io SHARED IMPORTED)
set_target_properties(conebeam::io PROPERTIES
  IMPORTED_LOCATION "${_conebeam_prefix}/lib/libconebeam_io.so.@VERSION@"
  IMPORTED_SONAME "libconebeam_io.so.0"
  INTERFACE_LINK_LIBRARIES conebeam::conebeam)

unset(_conebeam_prefix)
