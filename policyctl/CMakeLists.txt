postern_module(postern_policyctl FOLDERS run firewall report USES postern_control postern_http PkgConfig::nftnl PkgConfig::mnl)
postern_program(policyctl postern_policyctl)

# The report's style sheet, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.css)
file(READ report/page.css style HEX)
string(REGEX REPLACE "(..)" "0x\\1," style ${style})
file(CONFIGURE OUTPUT generated/page.css.inc CONTENT "${style}")
target_include_directories(postern_policyctl PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
