# One layout serves the build folder, a prefix and a wheel. Its files find each other by relative paths.

# Copies a shared library, stripped, to where it hides no other version of itself.
function(doppio_private_copy library soname)
  set(copy ${PROJECT_BINARY_DIR}/lib/doppio/${soname})
  add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_STRIP} -o ${copy} ${library} DEPENDS ${library})
  target_sources(doppio PRIVATE ${copy})
  install(PROGRAMS ${copy} DESTINATION lib/doppio)
endfunction()

# oneDNN comes from the build's Python environment, which may not last.
get_target_property(dnnl_library DNNL::dnnl LOCATION)
doppio_private_copy(${dnnl_library} libdnnl.so.3)
install(DIRECTORY ${python_prefix}/share/doc/onednn DESTINATION lib/doppio)

doppio_run_path(doppio $ORIGIN $ORIGIN/doppio)
doppio_run_path(doppio_cli $ORIGIN/../lib)
set_target_properties(doppio_tensor PROPERTIES EXPORT_NAME tensor)
install(TARGETS doppio_tensor doppio EXPORT doppio DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS doppio_cli DESTINATION bin)

if(SKBUILD)
  doppio_run_path(_core $ORIGIN/lib)
  install(TARGETS _core DESTINATION .)
  if(DOPPIO_CUDA)
    # NVIDIA's wheels come before the toolkit. PyTorch uses the same ones, so either may be imported first.
    doppio_run_path(doppio_cudnn $ORIGIN $ORIGIN/../../nvidia/cudnn/lib $ORIGIN/../../nvidia/cu13/lib)
  endif()
  if(DOPPIO_BUNDLE)
    include(cmake/Bundle.cmake)
  endif()
else()
  install(DIRECTORY src/doppio ${PROJECT_BINARY_DIR}/include/doppio DESTINATION include
    FILES_MATCHING PATTERN *.h PATTERN *.cuh REGEX "src/doppio/(cli|python)$" EXCLUDE)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(doppio-config-version.cmake COMPATIBILITY SameMinorVersion)
  install(FILES cmake/doppio-config.cmake ${PROJECT_BINARY_DIR}/doppio-config-version.cmake DESTINATION lib/cmake/doppio)
  install(EXPORT doppio NAMESPACE doppio:: FILE doppio-targets.cmake DESTINATION lib/cmake/doppio)
endif()
