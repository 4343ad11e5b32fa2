# The settings of Postern's service. `policyctl settings list --wide` explains them all, and
# `policyctl settings set` edits this file. After editing it by hand: systemctl reload postern

#listen:
#  proxy: ["127.0.0.1:3128"]
#  metrics: ["127.0.0.1:9464"]
