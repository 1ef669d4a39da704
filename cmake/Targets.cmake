# Helpers that give every target the same flags and sources.

function(doppio_configure target)
  # No contraction, or results would depend on the instruction set. The other two let loops vectorise.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-fno-trapping-math;-fno-math-errno;-ffp-contract=off;-fopenmp-simd;-fno-semantic-interposition>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--compress-mode=size;--fmad=false;SHELL:-Werror cross-execution-space-call>")
endfunction()

function(doppio_library target kind)
  add_library(${target} ${kind})
  doppio_configure(${target})
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map LINKER:--no-undefined LINKER:-Bsymbolic-functions)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

# The same path before and after installing. To leave room for another, CMake would add the working directory.
function(doppio_run_path target)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${ARGN}")
endfunction()

function(doppio_module target folder)
  doppio_library(${target} MODULE)
  file(GLOB sources CONFIGURE_DEPENDS src/doppio/${folder}/*.cc src/doppio/${folder}/*.cu)
  target_sources(${target} PRIVATE ${sources})
  target_link_libraries(${target} PRIVATE doppio)
  doppio_run_path(${target} $ORIGIN)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} DESTINATION lib)
endfunction()

# Adds folders of src/doppio. What lies under cuda/ needs CUDA, and nvcc compiles each *.kernel.cc a second time.
function(doppio_add_layers target)
  foreach(layer IN LISTS ARGN)
    set(root ${PROJECT_SOURCE_DIR}/src)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/doppio/${layer}/*.cc ${root}/doppio/${layer}/*.cu)
    list(FILTER sources EXCLUDE REGEX "/(dnn/cuda|video/ffmpeg|video/opencv|cluster/mpi)/")
    if(NOT DOPPIO_CUDA)
      list(FILTER sources EXCLUDE REGEX "/cuda/")
    endif()
    foreach(source IN LISTS sources)
      target_sources(${target} PRIVATE ${root}/${source})
      if(DOPPIO_CUDA AND source MATCHES "\\.kernel\\.cc$")
        set(twin ${PROJECT_BINARY_DIR}/kernels/${source}.cu)
        file(CONFIGURE OUTPUT ${twin} CONTENT "#include \"${source}\"\n")
        target_sources(${target} PRIVATE ${twin})
      endif()
    endforeach()
  endforeach()
endfunction()
