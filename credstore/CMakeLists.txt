postern_module(postern_credstore USES postern_rules OpenSSL::Crypto PkgConfig::zlib)
