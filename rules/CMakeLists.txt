postern_module(postern_rules FOLDERS kit USES postern_common PkgConfig::idn2 PkgConfig::pcre2)
postern_embed(postern_rules balanced.txt)
