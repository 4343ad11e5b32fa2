# The man pages and the shells' completions, and the tool that fills pages from the tables.
include(GNUInstallDirs)

postern_module(postern_reference USES postern_policyctl)
target_sources(postern_reference PRIVATE ../proxyd/flags.c) # spares it the daemon's libraries
add_executable(postern-reference main.c)
target_link_libraries(postern-reference PRIVATE postern_reference)

# Debian's zsh reads one folder for packages, and another under /usr/local.
set(zsh_folder site-functions)
if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
  set(zsh_folder vendor-completions)
endif()
set(scripts ${PROJECT_SOURCE_DIR}/policyctl/completion)
install(FILES ${scripts}/policyctl.bash RENAME policyctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${scripts}/policyctl.zsh RENAME _policyctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${zsh_folder})
install(FILES ${scripts}/policyctl.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(WARNING "No man pages are made; for them, set CMAKE_CROSSCOMPILING_EMULATOR")
  return()
endif()

string(TIMESTAMP PAGE_DATE %Y-%m-%d UTC) # follows SOURCE_DATE_EPOCH
set(pages)
foreach(name policyctl.1 postern-config.5 proxyd.8)
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${name})
  configure_file(${PROJECT_SOURCE_DIR}/docs/man/${name}.in ${page}.in @ONLY)
  add_custom_command(OUTPUT ${page} COMMAND postern-reference ${page}.in ${page}
                     DEPENDS postern-reference ${page}.in VERBATIM)
  string(REGEX MATCH "[0-9]$" section ${name})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND pages ${page})
endforeach()
add_custom_target(man-pages ALL DEPENDS ${pages})

if(POSTERN_TESTS)
  add_test(NAME reference_docs COMMAND ${PROJECT_SOURCE_DIR}/scripts/references --check
                                       $<TARGET_FILE:postern-reference>)
  add_test(NAME reference_man_pages COMMAND mandoc -Tlint -Wwarning ${pages})
endif()
