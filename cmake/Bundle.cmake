# What a release wheel holds besides doppio and the Debian libraries that auditwheel copies into it.

# auditwheel would rename it. Under its own name, a process that also has PyTorch loads one OpenMP, with one pool.
doppio_private_copy(${OpenMP_gomp_LIBRARY} libgomp.so.1)
doppio_run_path(doppio_tensor $ORIGIN/doppio)

# The wheel runs on Debian 12's libstdc++, since a second one in a process is not safe. Only the few functions that
# this lacks are taken from the compiler's archive. The symbol that <iostream> asks for is never called, and would bring
# a second std::cout. Protobuf starts the first.
foreach(target doppio_tensor doppio doppio_cli _core doppio_cudnn doppio_ffmpeg doppio_mpi doppio_opencv)
  if(TARGET ${target})
    target_link_libraries(${target} PRIVATE /usr/lib/x86_64-linux-gnu/libstdc++.so.6.0.30)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--defsym=_ZSt21ios_base_library_initv=0)
  endif()
endforeach()

set(licenses ${SKBUILD_METADATA_DIR}/licenses)
foreach(package libcli11-dev libfmt-dev libgomp1 libhwy-dev libleveldb-dev liblmdb-dev libminizip-dev libprotobuf-dev
    libsnappy1v5 nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${licenses}/${package})
endforeach()
install(FILES /usr/share/common-licenses/GPL-3 DESTINATION ${licenses}/libgomp1)
foreach(package apache_tvm_ffi nanobind nvidia_cudnn_frontend)
  file(GLOB files ${site_packages}/${package}-*.dist-info/licenses/*)
  install(FILES ${files} DESTINATION ${licenses}/${package})
endforeach()
install(FILES ${site_packages}/nanobind/ext/robin_map/include/tsl/robin_map.h DESTINATION ${licenses}/nanobind)
if(DOPPIO_CUDA)
  # The CUDA runtime is linked statically. NVIDIA's installer and its wheels keep the licence in different places.
  file(GLOB runtime_wheel ${CUDAToolkit_BIN_DIR}/../dist-info/nvidia_cuda_runtime-*/licenses)
  find_file(CUDA_LICENSE NAMES EULA.txt License.txt PATHS ${CUDAToolkit_BIN_DIR}/.. ${runtime_wheel} NO_DEFAULT_PATH REQUIRED)
  install(FILES ${CUDA_LICENSE} DESTINATION ${licenses}/cuda)
endif()
