# shellcheck shell=bash
# What the scripts share: installing Debian packages and building. Source it from bash.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Debian's own, since another python3 on PATH lacks Debian's packages.
PYTHON=/usr/bin/python3
RELEASE_BUILD=$ROOT/build
TEST_BUILD=$ROOT/build-test
export PYTHON

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "error: $*"
    exit 2
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# install_packages PACKAGE...: installs those that are missing, and does nothing if none is.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian, so nothing is installed. Its packages would be: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    "${apt[@]}" update >&2 || say "The package index could not be updated; trying the one at hand."
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 </dev/null ||
        die "apt-get failed; mend what it reports, or install these yourself: ${missing[*]}"
}

# install_server PACKAGE SERVICE: Debian starts a server that it installs, and Squid would take
# proxyd's port. The tests run their own, so a service that we brought in is turned off.
install_server() {
    ! is_installed "$1" || return 0
    install_packages "$1"
    [[ -d /run/systemd/system ]] || return 0
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" systemctl disable --quiet --now "$2" || say "Could not turn off the service $2."
}

# package_list PURPOSE: the list of that name in scripts/packages/, without its comments, and
# with the name that Debian 12 has for llhttp.
package_list() {
    local renamed=()
    ! grep -qsE '^(12|bookworm)' /etc/debian_version || renamed=(-e s/libllhttp-dev/node-llhttp/)
    sed -e 's/#.*//' -e '/^\s*$/d' "${renamed[@]}" "$ROOT/scripts/packages/$1"
}

# install_for PURPOSE...: installs what the lists of those names in scripts/packages/ hold.
install_for() {
    local purpose package program packages=()
    for purpose in "$@"; do
        while read -r package program; do
            if [[ -z $program ]] || ! command -v "$program" >/dev/null; then
                packages+=("$package")
            fi
        done < <(package_list "$purpose")
    done
    install_packages "${packages[@]}"
}

has_node() {
    [[ $(node --version 2>/dev/null) =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= $1))
}

# provide_node MAJOR: leaves a Node of at least that version first on PATH. Debian's is too old.
provide_node() {
    local folder=$TEST_BUILD/node
    ! has_node "$1" || return 0
    PATH=$folder/bin:$PATH
    ! has_node "$1" || return 0
    command -v micromamba >/dev/null ||
        die "Node $1 or later is needed: put one on PATH, or install micromamba, which can fetch it"
    say "Installing Node $1 in $folder"
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "nodejs=$1" >&2 ||
        die "micromamba could not install Node $1; put one on PATH yourself"
    hash -r
}

# provide_sdks: installs the Node packages that tests/e2e/clients/package.json pins.
provide_sdks() {
    local folder=$TEST_BUILD/sdks manifest=$ROOT/tests/e2e/clients/package.json
    ! cmp --silent "$manifest" "$folder/installed.json" || return 0
    say "Installing the model SDKs in $folder"
    mkdir -p "$folder"
    cp "$manifest" "$folder/package.json"
    npm install --prefix "$folder" --ignore-scripts --no-package-lock --no-audit --no-fund >&2 ||
        die "npm could not install what $manifest lists; mend what it reports, and run this again"
    cp "$manifest" "$folder/installed.json"
}

# configure FOLDER CMAKE-OPTION...
configure() {
    local folder=$1
    shift
    install_for build
    cmake -S "$ROOT" -B "$folder" -G Ninja --log-level=WARNING "$@" >&2
}

# build FOLDER [TARGET]...: on a terminal the progress is one line; elsewhere it would be hundreds.
build() {
    local quiet=()
    [[ -t 2 ]] || quiet=(--quiet)
    ninja -C "$1" "${quiet[@]}" "${@:2}" >&2
}

# With POSTERN_WERROR=ON in the environment, as in CI, a compiler warning fails a build.
configure_tests() {
    install_for build unit
    configure "$TEST_BUILD" -DPOSTERN_TESTS=ON -DPOSTERN_SANITIZE=address,undefined \
        -DPOSTERN_WERROR="${POSTERN_WERROR:-OFF}"
}

# Leaves the optimised programs in build/bin.
build_release() {
    configure "$RELEASE_BUILD" -DPOSTERN_WERROR="${POSTERN_WERROR:-OFF}"
    build "$RELEASE_BUILD"
}

# Leaves the sanitized programs in build-test/bin, and the unit tests ready for ctest.
build_tests() {
    configure_tests
    build "$TEST_BUILD"
}
