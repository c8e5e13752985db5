#!/bin/sh
# Install Chromium, in which the tests open reports, unless it is there.
set -eu

for name in chromium chromium-browser google-chrome; do
    command -v $name >/dev/null && exit
done

give_up() {
    echo "The tests need Chromium or Chrome on PATH, as chromium, chromium-browser or google-chrome." >&2
    echo "On Debian, run as root: apt-get install chromium fonts-dejavu-core" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

command -v apt-get >/dev/null || give_up
echo "Installing the system package chromium"
as_root apt-get update -qq && as_root apt-get install -qq --no-install-recommends chromium fonts-dejavu-core || give_up
