# Each fuzz_NAME.c is a target. With POSTERN_FUZZ it is linked with libFuzzer; otherwise with
# replay.c, as the test fuzz_NAME, which runs it on each file of corpus/NAME.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(target ${source} NAME_WE)
  string(REGEX REPLACE "^fuzz_" "" name ${target})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE postern_proxyd)
  if(POSTERN_FUZZ)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE replay.c)
    add_test(NAME ${target} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endforeach()

# These keep the control API's target inside its scratch home, and the last saves it time.
target_link_options(fuzz_control PRIVATE
  LINKER:--wrap=control_call_in_full,--wrap=leases_open,--wrap=events_stream
  LINKER:--wrap=file_read,--wrap=getifaddrs,--wrap=getpwuid_r,--wrap=text_suggest)

# The parsers that ours are compared with. Debian 12 has llhttp only as sources, in node-llhttp.
pkg_check_modules(llhttp QUIET IMPORTED_TARGET libllhttp)
if(llhttp_FOUND)
  add_library(llhttp ALIAS PkgConfig::llhttp)
else()
  find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED)
  find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp REQUIRED)
  add_library(llhttp STATIC ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c ${LLHTTP_SOURCES}/llhttp.c)
  target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADERS})
  target_compile_options(llhttp PRIVATE -w)
endif()
target_sources(fuzz_http1 PRIVATE transcript.c)
target_link_libraries(fuzz_http1 PRIVATE llhttp)
target_link_libraries(fuzz_dns PRIVATE resolv)
