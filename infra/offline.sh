#!/bin/sh
# Run the GPU tests and benchmark on a machine that has torch and transformers, but no network. See docs/gpu.md.
#   offline.sh pack [PYTHON_VERSION]   with a network: put the wheels that such a machine tends to lack into .whl/
#   offline.sh run ARGUMENT...         without one: run Python with those wheels and this checkout
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

pack() {
    rm -rf .whl
    set -- --only-binary=:all: --python-version "$1" --constraint constraints.txt --dest .whl
    for glibc in 17 24 28; do
        set -- "$@" --platform "manylinux_2_${glibc}_x86_64"
    done
    "$python" -m pip download --quiet "$@" --platform manylinux2014_x86_64 pydantic platformdirs pycld2
    "$python" -m pip download --quiet "$@" --no-deps bitsandbytes
    du -sh .whl
}

run() {
    env=$(mktemp -d)
    trap 'rm -rf "$env"' EXIT
    "$python" -m venv --without-pip "$env"
    # --system-site-packages would miss torch where the machine's Python is itself a virtual environment.
    packages='import sysconfig; print(sysconfig.get_path("purelib"))'
    outer='import site; print(*site.getsitepackages(), sep="\n")'
    "$python" -c "$outer" >"$("$env/bin/python" -c "$packages")/machine.pth"
    "$env/bin/python" -m pip install --quiet --no-index --no-deps --no-build-isolation --no-compile --ignore-installed \
        --ignore-requires-python .whl/*.whl --editable .
    HF_HUB_OFFLINE=1 "$env/bin/python" "$@"
}

case ${1:-} in
pack) pack "${2:-3.12}" ;;
run) shift && run "$@" ;;
*) sed -n '2,4s/^# //p' "$0" >&2 && exit 2 ;;
esac
