add_executable(bench-load load/client.c load/http2.c load/main.c load/tally.c)
target_include_directories(bench-load PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench-load PRIVATE OpenSSL::SSL PkgConfig::nghttp2 ${EV_LIBRARY})
set_target_properties(bench-load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(bench-rules rules.c rules_lists.c rules_scan.c)
target_link_libraries(bench-rules PRIVATE postern_authorizer)
set_target_properties(bench-rules PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
