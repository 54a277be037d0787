cmake_minimum_required(VERSION 3.16)
project(reconstruct C)

find_package(conebeam 0.2 REQUIRED)

add_executable(reconstruct reconstruct.c)
target_link_libraries(reconstruct PRIVATE conebeam::conebeam)

add_executable(reconstruct_static reconstruct.c)
target_link_libraries(reconstruct_static PRIVATE conebeam::conebeam_static)

add_executable(from_folder from_folder.c)
target_link_libraries(from_folder PRIVATE conebeam::io)
