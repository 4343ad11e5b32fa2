#!/bin/bash
# usage: layout.sh BUILD-FOLDER
#
# Stages `cmake --install` under another prefix than the build's, and checks what it holds.
set -euo pipefail

fail() {
    echo "$*" >&2
    exit 1
}

stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
DESTDIR=$stage cmake --install "$1" --prefix /opt/postern >/dev/null
cd "$stage/opt/postern"

unit=lib/systemd/system/postern.service
for file in $unit lib/sysusers.d/postern.conf share/postern/config.yaml \
    share/doc/postern/{LICENSE,README.md,docs/install.md} \
    share/man/{man1/policyctl.1,man5/postern-config.5,man8/proxyd.8} \
    share/bash-completion/completions/policyctl share/fish/vendor_completions.d/policyctl.fish; do
    [[ -s $file ]] || fail "$file is missing"
done
programs=$(echo bin/*)
[[ $programs == 'bin/policyctl bin/proxyd' ]] || fail "the programs are $programs"

grep -q '^ExecStart=/opt/postern/bin/proxyd ' $unit || fail "the unit starts another program"
grep '^Exec' $unit | grep -o '/[^ ]*' | while read -r program; do
    [[ -x $stage$program ]] || fail "the unit names $program, which was not installed"
done

# The sample's settings must be real ones, once they are no longer comments.
sed -E 's/^#([a-z]|  )/\1/' share/postern/config.yaml >"$stage/config.yaml"
bin/proxyd --check --home "$stage/home" --config "$stage/config.yaml"
