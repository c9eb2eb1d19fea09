#!/bin/sh
# A job of `burstd selftest`: job.sh first|second [SHARED_FOLDER]... It prints KEY=VALUE lines.
step=$1
shift

if [ "$step" = first ]; then
    echo "edited=$(cat edited)"
    # This puts the folder's listing, and the absence of the file, in the machine's cache.
    ls . new >/dev/null 2>&1
    echo "file_system=$(stat -f -c %T .)"
    echo "threads=$(LC_ALL=C lscpu | sed -n 's/^Thread(s) per core: *//p')"
    for folder; do
        [ -n "$(ls -A "$folder")" ] || echo "empty=$folder"
    done
    exit 0
fi

waited=0
until [ -e new ] && [ "$(cat edited)" = "second version" ]; do
    [ "$waited" -lt 70 ] || exit 0
    sleep 1
    waited=$((waited + 1))
done
echo "waited=$waited"
