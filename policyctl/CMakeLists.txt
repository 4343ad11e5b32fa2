postern_module(postern_policyctl FOLDERS run firewall report completion USES postern_control postern_http PkgConfig::nftnl PkgConfig::mnl)
postern_program(policyctl postern_policyctl)

# These files become the bytes of arrays, in NAME.inc.
foreach(path report/page.css completion/policyctl.bash completion/policyctl.fish
             completion/policyctl.zsh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  get_filename_component(name ${path} NAME)
  file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "${bytes}")
endforeach()
target_include_directories(postern_policyctl PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
