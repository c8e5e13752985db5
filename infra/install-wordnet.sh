#!/bin/sh
# Install WordNet, which synonym replacement reads, unless it is there.
set -eu

folder=${WNSEARCHDIR:-/usr/share/wordnet}
[ -f "$folder/data.noun" ] && exit

give_up() {
    echo "WordNet is not in $folder. As root, run: apt-get install wordnet-base" >&2
    echo "Or unpack WordNet 3.0 (https://wordnet.princeton.edu) anywhere, and set WNSEARCHDIR to its dict folder." >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# The package would not help someone whose WNSEARCHDIR points elsewhere.
[ "$folder" = /usr/share/wordnet ] && command -v apt-get >/dev/null || give_up
echo "Installing the system package wordnet-base"
as_root apt-get update -qq && as_root apt-get install -qq --no-install-recommends wordnet-base || give_up
