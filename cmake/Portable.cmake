# Lets the binaries run with the C++ library of GCC 12, as manylinux asks, by linking in only the
# parts that are newer. Linking all of it statically would add 0.9 MB to the wheel.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.a OUTPUT_VARIABLE archive
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(parts floating_to_chars.o format-inst.o string-inst.o wstring-inst.o)
execute_process(COMMAND "${CMAKE_AR}" x "${archive}" ${parts} WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
                COMMAND_ERROR_IS_FATAL ANY)
list(TRANSFORM parts PREPEND "${PROJECT_BINARY_DIR}/")
add_library(corten_newer_parts STATIC ${parts} "${CMAKE_CURRENT_LIST_DIR}/call_terminate.cc")
target_link_libraries(corten_newer_parts INTERFACE gcc)
target_link_options(corten_newer_parts INTERFACE LINKER:--exclude-libs,ALL)
foreach(target corten_shared corten_cli _corten)
  target_link_libraries(${target} PRIVATE corten_newer_parts)
endforeach()
