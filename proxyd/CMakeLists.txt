# These two know nothing of sockets, and policyctl links them too.
add_subdirectory(http)
add_subdirectory(control)

postern_module(postern_proxyd FOLDERS privilege helper net egress ingress dns metrics takeover api
  USES postern_http postern_control PkgConfig::cares PkgConfig::seccomp OpenSSL::SSL ${EV_LIBRARY})

# Distributions added these to old versions, so the version does not tell.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::nghttp2)
check_symbol_exists(nghttp2_option_set_max_continuations nghttp2/nghttp2.h HAVE_NGHTTP2_FLOOD_LIMITS)
if(HAVE_NGHTTP2_FLOOD_LIMITS)
  target_compile_definitions(postern_proxyd PRIVATE HAVE_NGHTTP2_FLOOD_LIMITS)
endif()

if(POSTERN_SANITIZE MATCHES "address|leak")
  set_source_files_properties(privilege/calls.c PROPERTIES COMPILE_DEFINITIONS CHECKS_LEAKS)
endif()

postern_program(proxyd postern_proxyd)
