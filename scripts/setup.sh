# Shared by the scripts: finds or installs uv, and keeps .venv in step with uv.lock. Set `root` before sourcing it.
# shellcheck shell=sh
venv=${root:?}/.venv

fail() {
    echo "$1" >&2
    exit 1
}

find_uv() {
    uv=$root/.tools/bin/uv
    "$uv" --version >/dev/null 2>&1 && return
    if uv --version >/dev/null 2>&1; then
        uv=uv
        return
    fi
    for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
            echo "Installing uv into $root/.tools" >&2
            PIP_ROOT_USER_ACTION=ignore "$python" "$root/scripts/install_uv.py" "$root/.tools" >&2 && return
            fail "Could not install uv. Check the connection to PyPI, or install it yourself: https://docs.astral.sh/uv/"
        fi
    done
    fail "Python was not found. Install Python 3.11 or newer, then run this again."
}

# Never changes uv.lock, and never removes a package. Its arguments go to `uv sync`.
sync_packages() {
    [ -n "${uv:-}" ] || find_uv
    [ -x "$venv/bin/cardloop" ] || echo "Installing Cardloop into $venv" >&2
    UV_PROJECT_ENVIRONMENT=$venv "$uv" sync --project "$root" --frozen --inexact --quiet "$@" >&2
}

has_local_extra() {
    set -- "$venv"/lib/python*/site-packages/xllamacpp
    [ -d "$1" ]
}

# Compiling llama.cpp takes a toolchain and many minutes, so where there is no wheel this fails at once.
sync_with_local_extra() {
    sync_packages --extra local --no-build-package xllamacpp "$@"
}
