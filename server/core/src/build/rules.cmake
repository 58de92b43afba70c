# Builds kernlift's kernels with CMake 3.18 or later. Save this as kernlift.cmake, and use it like so:
#
#   project(example C)
#   include(kernlift.cmake)
#   add_executable(program main.c)
#   kernlift_add_kernels(program)
#
# -DKERNLIFT_CPU_ONLY=ON needs no GPU SDK, and -DKERNLIFT_CHECK=OFF skips the check for stale
# kernels. Run `kernlift build-rules --for cmake` again once a kernel is added, removed or switched.

@FILES@

option(KERNLIFT_CPU_ONLY "Run every loop on the CPU, and build no kernel" OFF)
option(KERNLIFT_CHECK "Stop the build if a kernel has fallen behind its source" ON)

if(NOT KERNLIFT_CPU_ONLY)
  find_package(Threads REQUIRED)
  if(KERNLIFT_OPENCL)
    find_package(OpenCL REQUIRED)
  endif()
  if(KERNLIFT_CUDA)
    enable_language(CUDA)
    find_library(KERNLIFT_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
  endif()
  if(KERNLIFT_CHECK)
    find_program(KERNLIFT kernlift REQUIRED)
  endif()
endif()

cmake_policy(SET CMP0057 NEW) # IN_LIST

# Leaves a file that has this text as it is, so that nothing is built again.
function(kernlift_write path text)
  file(WRITE "${path}.new" "${text}")
  configure_file("${path}.new" "${path}" COPYONLY)
endfunction()

# Adds to a variable the #include of a CUDA kernel, which keeps its macros to itself.
function(kernlift_include variable file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(REGEX MATCHALL "\n[ \t]*#[ \t]*(define|undef)[ \t]+[A-Za-z0-9_]+" names "${text}")
  list(TRANSFORM names REPLACE ".*[ \t]" "")
  list(APPEND names KERNLIFT_GROUP)
  list(TRANSFORM names REPLACE ".+" "#pragma push_macro(\"\\0\")\n")
  string(JOIN "" pushes ${names})
  string(REPLACE "#pragma push" "#pragma pop" pops "${pushes}")
  set(${variable} "${${variable}}${pushes}#include \"${file}\"\n${pops}" PARENT_SCOPE)
endfunction()

function(kernlift_add_kernels target)
  # Loops are not to fuse a multiplication and an addition, so that they agree with their kernels.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:C,GNU,Clang,AppleClang>:-ffp-contract=off>")
  if(KERNLIFT_CPU_ONLY)
    target_compile_definitions(${target} PRIVATE KERNLIFT_CPU_ONLY)
    return()
  endif()

  set(macros "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${type}}")
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${target}_kernlift")
  set(libraries Threads::Threads)
  if(UNIX)
    list(APPEND libraries m)
  endif()

  if(KERNLIFT_OPENCL)
    target_sources(${target} PRIVATE ${KERNLIFT_OPENCL})
    list(APPEND libraries OpenCL::OpenCL)
    # The runtime is compiled once. A kernel that has another release of it keeps to its own.
    if(EXISTS "${KERNLIFT_RUNTIME}")
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${KERNLIFT_RUNTIME}")
      file(STRINGS "${KERNLIFT_RUNTIME}" release REGEX "define +KERNLIFT_RELEASE " LIMIT_COUNT 1)
      if(release MATCHES "0x[0-9a-f]+")
        target_compile_definitions(${target} PRIVATE KERNLIFT_LINKED=${CMAKE_MATCH_0})
        kernlift_write("${stem}.c" "#define KERNLIFT_LIBRARY\n#include \"${KERNLIFT_RUNTIME}\"\n")
        target_sources(${target} PRIVATE "${stem}.c")
      endif()
    endif()
  endif()
  if(KERNLIFT_CUDA)
    # nvcc takes far longer to start than to compile a kernel, so it gets those of one arithmetic as one file.
    set(sources)
    foreach(file arithmetic IN ZIP_LISTS KERNLIFT_CUDA KERNLIFT_ARITHMETIC)
      if(file IN_LIST KERNLIFT_JOINED)
        string(MAKE_C_IDENTIFIER "${arithmetic}" name)
        kernlift_include(kernlift${name} "${file}")
        list(APPEND kernlift_joined ${name})
        set(file "${stem}${name}.cu")
      endif()
      if(NOT file IN_LIST sources)
        list(APPEND sources "${file}")
        set_property(SOURCE "${file}" APPEND PROPERTY COMPILE_OPTIONS ${arithmetic})
      endif()
    endforeach()
    foreach(name IN LISTS kernlift_joined)
      kernlift_write("${stem}${name}.cu" "${kernlift${name}}")
    endforeach()
    # A target of their own gives these the program's macros, but none of its C compiler's options.
    add_library(${target}_kernlift_cuda OBJECT ${sources})
    set(shared ${flags})
    list(FILTER shared INCLUDE REGEX "^-[DUI].")
    if(NOT MSVC)
      list(APPEND shared -Xcompiler=-ffp-contract=off)
    endif()
    # A driver that is older than the toolkit needs machine code for its GPU. CMake's own choice,
    # which it describes in these words, is the oldest GPU alone.
    get_property(origin CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
    if("${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "$CACHE{CMAKE_CUDA_ARCHITECTURES}"
       AND "${origin}" MATCHES "^(CUDA architectures)?$" AND NOT DEFINED ENV{CUDAARCHS}
       AND NOT CMAKE_CUDA_FLAGS MATCHES "-arch|-gencode|--generate-code")
      list(APPEND shared -arch=all-major)
    endif()
    set_target_properties(${target}_kernlift_cuda PROPERTIES
      COMPILE_DEFINITIONS "${macros}" INCLUDE_DIRECTORIES "${folders}" COMPILE_OPTIONS "${shared}"
      POSITION_INDEPENDENT_CODE ON)
    target_sources(${target} PRIVATE "$<TARGET_OBJECTS:${target}_kernlift_cuda>")
    # A program that links this target may lie in a folder where CUDA is not enabled.
    list(APPEND libraries "${KERNLIFT_CUDART}" ${CMAKE_CUDA_IMPLICIT_LINK_LIBRARIES} ${CMAKE_DL_LIBS}
         "$<$<PLATFORM_ID:Linux>:rt>")
    # Linking needs this too, and a target that is older than enable_language lacks it.
    get_target_property(architectures ${target} CUDA_ARCHITECTURES)
    if(architectures MATCHES "-NOTFOUND$" AND DEFINED CMAKE_CUDA_ARCHITECTURES)
      set_property(TARGET ${target} PROPERTY CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES})
    endif()
  endif()
  # Unlike target_link_libraries, these suit a project that uses it with or without keywords.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${libraries})
  list(TRANSFORM libraries REPLACE ".+" "$<LINK_ONLY:\\0>")
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})

  if(KERNLIFT_CHECK)
    # Kernels that this build checks need not look for their sources when the program runs.
    target_compile_definitions(${target} PRIVATE KERNLIFT_SYNCED)
    add_custom_target(${target}_kernlift_check
      COMMAND "${KERNLIFT}" sync --check ${KERNLIFT_CALLERS} -- ${flags}
              "$<$<BOOL:${macros}>:-D$<JOIN:${macros},;-D>>" "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>"
              "$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>"
      COMMAND_EXPAND_LISTS VERBATIM)
    add_dependencies(${target} ${target}_kernlift_check)
  endif()
endfunction()
