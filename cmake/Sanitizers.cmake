# DOPPIO_SANITIZE instruments every target. tools/sanitize builds with it, and runs the tests.
set(sanitizers_for_address address,undefined,float-cast-overflow)
set(sanitizers_for_thread thread)
if(NOT DEFINED sanitizers_for_${DOPPIO_SANITIZE} OR DOPPIO_CUDA)
  message(FATAL_ERROR "DOPPIO_SANITIZE must be address or thread, and needs DOPPIO_CUDA=OFF")
endif()

# The libraries export no type information but doppio's, which the vptr check would need.
set(sanitizer_flags -fsanitize=${sanitizers_for_${DOPPIO_SANITIZE}} -fno-sanitize=vptr)
add_compile_options(${sanitizer_flags} -fno-omit-frame-pointer)
add_link_options(${sanitizer_flags})
set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -D_GLIBCXX_ASSERTIONS")

# Without the optimiser, parsing is most of the build.
cmake_language(DEFER CALL target_precompile_headers doppio PRIVATE src/doppio/op/registry.h)
