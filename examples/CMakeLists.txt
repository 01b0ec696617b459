# The tests run each of these.
function(corten_example name expected)
  add_executable(example_${name} ${ARGN})
  add_test(NAME example_${name} COMMAND example_${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endfunction()

corten_example(classify "digit 1" classify.cc)
target_link_libraries(example_classify PRIVATE corten::corten)

corten_example(classify_in_c "digit 1" classify.c)
target_link_libraries(example_classify_in_c PRIVATE corten::shared)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitized") # only this driver links the sanitizers' C++ runtime
  set_target_properties(example_classify_in_c PROPERTIES LINKER_LANGUAGE CXX)
endif()

corten_example(ahead_of_time "digit 1" ahead_of_time.cc)
corten_add_aot(example_ahead_of_time MODEL ../demo/digits.onnx CLASS demo::Digits OPTIONS --shape batch=1)

# A sanitizer takes an uninstrumented OpenMP runtime's own synchronisation for races.
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND AND NOT CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  corten_example(openmp_dispatcher "sum 3.35544e\\+07" openmp_dispatcher.cc)
  target_link_libraries(example_openmp_dispatcher PRIVATE corten::corten OpenMP::OpenMP_CXX)
endif()
