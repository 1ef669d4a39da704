cmake_minimum_required(VERSION 4.4)
project(serve CXX)

find_package(doppio 0.1 REQUIRED)
add_executable(serve main.cc)
target_link_libraries(serve PRIVATE doppio::doppio)
