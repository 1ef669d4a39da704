cmake_minimum_required(VERSION 4.4)
project(tensors CXX)

find_package(doppio 0.1 REQUIRED)
add_executable(tensors main.cc)
target_link_libraries(tensors PRIVATE doppio::tensor)
