cmake_minimum_required(VERSION 3.25)
project(tensors CXX)

find_package(doppio 0.1 REQUIRED)
add_executable(tensors main.cc)
target_link_libraries(tensors PRIVATE doppio::tensor)
