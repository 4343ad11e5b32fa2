postern_module(postern_audit USES postern_authorizer postern_credstore OpenSSL::Crypto)
