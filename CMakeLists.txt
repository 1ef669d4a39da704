cmake_minimum_required(VERSION 4.4)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(doppio VERSION 0.1.0 LANGUAGES CXX)
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "doppio needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX, for a new build folder.")
endif()

find_program(NVCC nvcc)
include(CMakeDependentOption)
cmake_dependent_option(DOPPIO_CUDA "Build the CUDA backend" ON NVCC OFF)
option(DOPPIO_TESTS "Build the tests and examples" OFF)
set(DOPPIO_SANITIZE "" CACHE STRING "address (with UBSan) or thread")
option(DOPPIO_BUNDLE "Add OpenMP and the licences of all libraries to a wheel, for auditwheel to complete" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(DOPPIO_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()

set(DOPPIO_WITH_CUDA false)
if(DOPPIO_CUDA)
  set(DOPPIO_WITH_CUDA true)
  # Machine code for one architecture keeps the build short. Other GPUs compile the oldest supported PTX.
  set(CMAKE_CUDA_ARCHITECTURES "90-real;75-virtual" CACHE STRING "")
  # nvcc 13.0 reads at most C++20, and drives at most GCC 15. That compiler's runtime must not come before our own.
  set(CMAKE_CUDA_STANDARD 20)
  if(NOT DEFINED ENV{CUDAHOSTCXX} AND NOT DEFINED ENV{NVCC_CCBIN})
    find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++-15 g++-14 g++-13 g++-12)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/|^(/usr)?/lib")
endif()

# The build folder holds a tree that runs as it is: bin/, lib/, and the Python package in python/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
configure_file(cmake/config.h.in include/doppio/base/config.h)

doppio_library(doppio_tensor SHARED)
add_library(doppio::tensor ALIAS doppio_tensor)
doppio_add_layers(doppio_tensor base device kernels tensor)
target_compile_features(doppio_tensor PUBLIC cxx_std_23)
target_include_directories(doppio_tensor PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src;${PROJECT_BINARY_DIR}/include>")
target_include_directories(doppio_tensor SYSTEM PUBLIC $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
target_link_libraries(doppio_tensor PUBLIC fmt::fmt PRIVATE OpenMP::OpenMP_CXX hwy::hwy_contrib)
if(DOPPIO_CUDA)
  target_include_directories(doppio_tensor SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

protobuf_generate_cpp(wire_source wire_header src/doppio/formats/caffe2.proto)

doppio_library(doppio SHARED)
add_library(doppio::doppio ALIAS doppio)
doppio_add_layers(doppio dnn op formats input video cluster ops graph exec)
target_sources(doppio PRIVATE ${wire_source})
# SSSE3, AVX2 and AVX-512 are enough. Each further target would lengthen the build.
target_compile_definitions(doppio PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_AVX3_DL)")
target_include_directories(doppio SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(doppio PUBLIC doppio_tensor
  PRIVATE DNNL::dnnl hwy::hwy protobuf::libprotobuf nlohmann_json::nlohmann_json PkgConfig::minizip PkgConfig::lmdb ${LEVELDB_LIBRARY})

# Modules, which are loaded on first use.
if(ffmpeg_FOUND)
  doppio_module(doppio_ffmpeg video/ffmpeg)
  target_link_libraries(doppio_ffmpeg PRIVATE PkgConfig::ffmpeg)
endif()

if(OPENCV_OPTFLOW_LIBRARY)
  doppio_module(doppio_opencv video/opencv)
  target_include_directories(doppio_opencv SYSTEM PRIVATE ${OPENCV_INCLUDE_DIR})
  target_link_libraries(doppio_opencv PRIVATE ${OPENCV_OPTFLOW_LIBRARY} opencv_video opencv_core)
endif()

if(mpi_FOUND)
  doppio_module(doppio_mpi cluster/mpi)
  target_compile_definitions(doppio_mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(doppio_mpi PRIVATE PkgConfig::mpi)
endif()

if(DOPPIO_CUDA)
  doppio_module(doppio_cudnn dnn/cuda)
  target_include_directories(doppio_cudnn SYSTEM PRIVATE ${CUDNN_FRONTEND_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
  target_compile_definitions(doppio_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
  # The module's own kernels need compute capability 8.0. Older GPUs use only the libraries.
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^7[0-9]" "80" OUTPUT_VARIABLE module_architectures)
  list(REMOVE_DUPLICATES module_architectures)
  set_target_properties(doppio_cudnn PROPERTIES CUDA_ARCHITECTURES "${module_architectures}")
  target_link_libraries(doppio_cudnn PRIVATE ${CUDNN_LIBRARY} CUDA::cublasLt CUDA::nvrtc CUDA::cudart_static)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS src/doppio/cli/*.cc)
add_executable(doppio_cli ${cli_sources})
doppio_configure(doppio_cli)
set_target_properties(doppio_cli PROPERTIES OUTPUT_NAME doppio)
target_link_libraries(doppio_cli PRIVATE doppio CLI11::CLI11)

file(GLOB binding_sources CONFIGURE_DEPENDS src/doppio/python/*.cc)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN doppio ${binding_sources})
doppio_configure(_core)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/doppio)
target_link_libraries(_core PRIVATE doppio)
# An old-style run path lets the interpreter's own apply too. So under conda its libstdc++ is loaded, which its PyTorch needs.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
add_custom_target(python_package ALL
  ${CMAKE_COMMAND} -E copy_directory_if_different ${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python)
# As in a wheel, the package holds the command.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/doppio)
file(CREATE_LINK ../../bin ${PROJECT_BINARY_DIR}/python/doppio/bin SYMBOLIC)

include(cmake/Install.cmake)

if(DOPPIO_TESTS)
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cc)
  add_executable(doppio_tests EXCLUDE_FROM_ALL ${test_sources})
  doppio_configure(doppio_tests)
  target_link_libraries(doppio_tests PRIVATE doppio GTest::gmock_main rapidcheck)

  add_executable(strokes EXCLUDE_FROM_ALL examples/strokes/main.cc)
  doppio_configure(strokes)
  target_link_libraries(strokes PRIVATE doppio)
  add_library(increment_by_one MODULE EXCLUDE_FROM_ALL examples/increment_by_one/plugin.cc)
  doppio_configure(increment_by_one)
  target_link_libraries(increment_by_one PRIVATE doppio)
  add_custom_target(checks DEPENDS doppio_tests increment_by_one strokes)
endif()
