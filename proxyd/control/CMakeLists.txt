postern_module(postern_control
  USES postern_authorizer postern_mitm_ca postern_credstore postern_audit ${CMAKE_DL_LIBS})
# libcurl is loaded at first use, so only its headers are needed here.
target_include_directories(postern_control SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
