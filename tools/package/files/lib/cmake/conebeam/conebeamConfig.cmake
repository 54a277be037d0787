# Defines conebeam::conebeam, the shared core, and conebeam::conebeam_static.
if(TARGET conebeam::conebeam)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)

get_filename_component(_conebeam_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(conebeam::conebeam SHARED IMPORTED)
set_target_properties(conebeam::conebeam PROPERTIES
  IMPORTED_LOCATION "${_conebeam_prefix}/lib/libconebeam.so.@VERSION@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_INCLUDE_DIRECTORIES "${_conebeam_prefix}/include")

add_library(conebeam::conebeam_static STATIC IMPORTED)
set_target_properties(conebeam::conebeam_static PROPERTIES
  IMPORTED_LOCATION "${_conebeam_prefix}/lib/libconebeam.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_conebeam_prefix}/include"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;m;${CMAKE_DL_LIBS}")

unset(_conebeam_prefix)
