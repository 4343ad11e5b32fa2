# What `cmake --install` puts in place, besides the man pages and completions.
include(GNUInstallDirs)

# `policyctl run` looks for proxyd beside itself.
install(TARGETS proxyd policyctl)
install(FILES README.md CONTRIBUTING.md SECURITY.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN man EXCLUDE PATTERN __pycache__ EXCLUDE)

set(systemd_sources ${PROJECT_SOURCE_DIR}/packaging/systemd)
install(PROGRAMS ${systemd_sources}/reload DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/postern)
install(FILES ${systemd_sources}/sysusers.conf DESTINATION lib/sysusers.d RENAME postern.conf)
install(FILES packaging/config.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/postern)

# The unit names the programs, and `--prefix` can move them after the build.
install(CODE "
  get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
  get_filename_component(BINDIR \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
  get_filename_component(LIBEXECDIR \"${CMAKE_INSTALL_LIBEXECDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
  configure_file(\"${systemd_sources}/postern.service.in\" \"${PROJECT_BINARY_DIR}/postern.service\" @ONLY)
")
install(FILES ${PROJECT_BINARY_DIR}/postern.service DESTINATION lib/systemd/system)

if(POSTERN_TESTS)
  add_test(NAME install_layout COMMAND ${PROJECT_SOURCE_DIR}/tests/install/layout.sh ${PROJECT_BINARY_DIR})
endif()
