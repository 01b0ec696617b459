# corten_add_aot(<target> MODEL <file> CLASS <name> [NAME <stem>] [OPTIONS <flags of `corten aot`>...])
#
# Compiles a model at build time and links it into <target>, which can then include "<stem>.h". The
# stem is the model's file name by default.
#
# A cross build runs its own `corten` under CMAKE_CROSSCOMPILING_EMULATOR. Without an emulator, or
# if CORTEN_HOST_COMMAND is set, it runs that: a `corten` of the same release for the build machine,
# by default from PATH.
function(corten_add_aot target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;CLASS;NAME" "OPTIONS")
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  if(NOT arg_NAME)
    get_filename_component(arg_NAME "${model}" NAME_WLE)
  endif()

  if(CORTEN_HOST_COMMAND OR (CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR))
    find_program(CORTEN_HOST_COMMAND corten REQUIRED NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_PATH)
    set(tool "${CORTEN_HOST_COMMAND}")
    set(command "${tool}")
  else()
    set(tool "$<TARGET_FILE:corten::cli>")
    set(command ${CMAKE_CROSSCOMPILING_EMULATOR} "${tool}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_aot")
  set(stem "${folder}/${arg_NAME}")
  add_custom_command(
    OUTPUT "${stem}.h" "${stem}.o"
    COMMAND ${command} aot "${model}" --class "${arg_CLASS}" -o "${stem}"
            --target "${CMAKE_SYSTEM_PROCESSOR}" ${arg_OPTIONS}
    DEPENDS "${model}" "${tool}"
    COMMENT "Compiling the model ${arg_NAME}"
    VERBATIM)
  target_sources(${target} PRIVATE "${stem}.h" "${stem}.o")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  # As a property, which suits a target whichever form of target_link_libraries it has used.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES corten::runtime)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES corten::runtime)
endfunction()
