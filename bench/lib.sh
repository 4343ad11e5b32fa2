# shellcheck shell=bash
# What bench/run and bench/soak share. Source it from bash.
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

# run_bench MODULE ARGUMENT...: installs what the stage needs, builds, and becomes that module.
run_bench() {
    local module=$1 privileged=()
    shift
    install_packages python3-cryptography python3-hpack python3-jsonschema # for the tests' harness
    install_server nginx nginx
    if [[ -z ${POSTERN_BIN:-} ]]; then
        build_release
    fi

    # Making a network namespace takes privilege. The caller keeps its own uid, since Squid would
    # try to leave root's for one that a user namespace lacks.
    ((EUID == 0)) || privileged=(unshare --user --map-current-user --keep-caps)

    export PATH=$PATH:/usr/sbin PYTHONPATH=$ROOT
    exec "${privileged[@]}" "$PYTHON" -m "$module" --programs "${POSTERN_BIN:-$RELEASE_BUILD/bin}" "$@"
}
